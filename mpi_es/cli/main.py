"""The command-line entry point: parses the arguments, runs a command, returns the exit code."""

import argparse
import io
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

import mpi_es
from mpi_es.cli import config, evaluate, export, info, plot, presets, resume, sweep, train, video
from mpi_es.cli.flags import add_strategy_flags
from mpi_es.distributed.launcher import make_startup_error
from mpi_es.errors import UserError, discard_stdout, make_unknown_name_error, report_error


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: object) -> None:
        super().__init__(allow_abbrev=False, **options)  # type: ignore[arg-type]
        # -1e3 and -inf:0 are values, not flags.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)

    def error(self, message: str) -> NoReturn:
        raise make_startup_error(f"{message}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a path may not be encodable
    try:
        options = parse_arguments(sys.argv[1:] if arguments is None else list(arguments))
        return options.command(options) or 0
    except UserError as error:
        report_error(error)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        discard_stdout()
        return 141


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(prog="mpi-es")
    commands = parser.add_subparsers()
    modules = train, resume, sweep, evaluate, info, plot, video, export, config, presets
    for module in modules:
        module.add_command(commands)
    for module, command in zip(modules, commands.choices.values(), strict=True):
        command.set_defaults(command=module.run_command)
    default = commands.choices["train"]
    default.add_argument("--version", action="version", version=f"mpi_es {mpi_es.__version__}")
    default.description = "commands (each has its own --help):\n" + "\n".join(
        f"  {name:<9}{command.description}" for name, command in commands.choices.items()
    )

    name = arguments.pop(0) if arguments and not arguments[0].startswith("-") else "train"
    if name not in commands.choices:
        raise make_startup_error(str(make_unknown_name_error("command", name, commands.choices)))
    command = commands.choices[name]
    arguments = [_normalize_flag(word) for word in arguments]
    if "--config" in command._option_string_actions:
        _add_selected_strategy(command, arguments)
    options, unknown = command.parse_known_args(arguments)
    if unknown and unknown[0].startswith("-"):
        flags = [flag for flag in command._option_string_actions if flag.startswith("--")]
        raise make_startup_error(
            str(make_unknown_name_error("flag", unknown[0].partition("=")[0], flags))
        )
    if unknown:
        command.error(f"{unknown[0]!r} belongs to no flag")
    return options


def _add_selected_strategy(command: argparse.ArgumentParser, arguments: list[str]) -> None:
    """Add the flags of the strategy that --algo or --config selects, by parsing those first."""
    parser = Parser(prog=command.prog, add_help=False)
    parser.add_argument("--algo")
    parser.add_argument("--config")
    selection = parser.parse_known_args(arguments)[0]
    try:
        add_strategy_flags(command, selection.algo, selection.config)
    except UserError as error:
        raise make_startup_error(str(error)) from None


def _normalize_flag(word: str) -> str:
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word
