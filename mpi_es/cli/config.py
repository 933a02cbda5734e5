import argparse
from typing import Any

import tomli_w

from mpi_es.cli.arguments import add_option
from mpi_es.cli.flags import add_config_flags, get_specified_settings
from mpi_es.config import parsing
from mpi_es.config.values import abbreviate_repeats, count
from mpi_es.errors import UserError

MAX_RANK_COUNT = 10**6


def add_command(commands: Any) -> None:
    parser = commands.add_parser("config", description="print the resolved config, for --config")
    parser.add_argument("run", metavar="RUN", nargs="?", help="print this run's config instead")
    ranks_help = "print the config that a job of N ranks would get (default: 1)"
    add_option(parser, "--ranks", count(1, MAX_RANK_COUNT), ranks_help)
    add_config_flags(parser)


def run_command(options: argparse.Namespace) -> None:
    overrides = parsing.merge_sources(options.config, get_specified_settings(options))
    if options.run and (overrides or options.ranks):
        raise UserError("config takes a run or flags, not both. Remove one.")
    if options.run:
        from mpi_es.storage.reader import Run

        values = {name: x for name, x in Run(options.run).config.items() if name != "out"}
    else:
        from mpi_es.planning.planner import resolve_setup

        values = resolve_setup(overrides, options.ranks or 1).config.to_dict()
    try:
        print(tomli_w.dumps({name: abbreviate_repeats(x) for name, x in values.items()}), end="")
    except TypeError:
        raise UserError("TOML cannot hold an argument of None. Pass it as a flag.") from None
