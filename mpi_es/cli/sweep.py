import argparse
from typing import Any

from mpi_es.cli.flags import add_config_flags, get_specified_settings
from mpi_es.cli.train import estimate_launch_time


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "sweep",
        description="train a grid of settings and seeds in one job, or continue it",
        usage="mpi-es sweep --grid KEY=V1,V2 ... --out DIR [FLAG ...]",
    )
    parser.add_argument(
        "--grid",
        metavar="KEY=V1,V2",
        nargs="+",
        action="extend",
        required=True,
        help="one run per combination: algo=pgpe,cmaes seed=0..4 'hidden=[32],[64,64]' "
        "env_arg.KEY=1,2",
    )
    add_config_flags(parser)


def run_command(options: argparse.Namespace) -> int:
    launch_time = estimate_launch_time()
    from mpi_es.sweep.runner import run_sweep

    return run_sweep(options.grid, options.config, get_specified_settings(options), launch_time)
