"""Arguments that several commands share, other than settings."""

import argparse
import os
from pathlib import Path
from typing import Any

from mpi_es.config import values
from mpi_es.config.fields import parse_value
from mpi_es.errors import UserError

RUN_HELP = "a run directory or run file"
RUNS_HELP = "run directories, run files, or directories that contain runs"


def add_output_option(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument(
        "-o", "--out", metavar="FILE", type=lambda x: Path(os.path.expanduser(x)), help=help_text
    )


def add_option(
    parser: argparse.ArgumentParser,
    flag: str,
    value_type: values.ValueType,
    help_text: str,
    default: Any = None,
    **options: Any,
) -> None:
    """Add an option whose value `value_type` validates."""

    def parse_text(text: str) -> Any:
        try:
            return parse_value(value_type, text, label="")
        except UserError as error:  # argparse adds the flag, and replaces any other error's message
            raise argparse.ArgumentTypeError(str(error).lstrip(": ").rstrip(".")) from None

    parser.add_argument(
        flag,
        type=parse_text,
        metavar=value_type.metavar,
        default=default,
        help=help_text,
        **options,
    )
