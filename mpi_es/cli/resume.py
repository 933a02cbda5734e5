import argparse
from typing import Any

from mpi_es.cli.arguments import RUN_HELP
from mpi_es.cli.flags import add_flags, get_help_texts, get_specified_settings
from mpi_es.cli.train import estimate_launch_time, skip_garbage_collection
from mpi_es.config.schema import MUTABLE_ON_RESUME_SETTINGS, SETTINGS


def add_command(commands: Any) -> None:
    parser = commands.add_parser("resume", description="continue or extend a run, on any ranks")
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    # The other settings are parsed too, so that the error can say why they are rejected.
    hidden = dict.fromkeys(SETTINGS, argparse.SUPPRESS)
    add_flags(parser, hidden | get_help_texts(MUTABLE_ON_RESUME_SETTINGS))


def run_command(options: argparse.Namespace) -> None:
    launch_time = estimate_launch_time()
    with skip_garbage_collection():
        from mpi_es.training.api import resume_run

    resume_run(options.run, get_specified_settings(options), launch_time)
