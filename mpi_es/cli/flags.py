"""Flags generated from the settings. Values stay strings until the config parser validates them."""

import argparse
import os
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, Field
from typing import Any

from mpi_es.config.fields import format_flag
from mpi_es.config.parsing import merge_sources
from mpi_es.config.schema import GROUPS, SETTINGS
from mpi_es.strategies.registry import BUILTIN_STRATEGIES
from mpi_es.strategies.settings import get_strategy_fields

# The settings that `--help` shows, each with a description of its default.
COMMON_SETTINGS = {
    "env": "Hopper-v5",
    "env_arg": "none",
    "vary": "none",
    "objective": "none",
    "dim": "none; required with --objective",
    "minimize": "off",
    "bounds": "unbounded",
    "policy": "chosen for the task",
    "hidden": "64 64 for mlp, 32 for rnn, 512 for cnn on images",
    "algo": "the preset's, or auto; cmaes for an objective",
    "population": "the strategy's, and at least one episode per rank",
    "sigma": "the strategy's",
    "episodes": "1",
    "generations": "the preset's; 1000 with no preset",
    "steps": "the preset's",
    "target": "the preset's, or the environment's reward threshold",
    "time_limit": "none",
    "seed": "0",
    "out": "runs/TASK-ALGO-seedN",
    "preset": "the environment's own",
    "warm_start": "none",
    "quiet": "off",
}


class _ShowAllFlags(argparse.Action):
    """`--help-all`, which prints the help with the flags that `--help` omits."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        for action in parser._actions:
            if action.dest in SETTINGS and action.help == argparse.SUPPRESS:
                action.help = _describe_setting(SETTINGS[action.dest]).replace("%", "%%")
        parser.print_help()
        parser.exit()


def add_flags(parser: argparse.ArgumentParser, help_texts: Mapping[str, str]) -> None:
    """Add a flag for each setting that `help_texts` names."""
    for title, entries in GROUPS.items():
        group = parser.add_argument_group(title)  # --help omits an empty one
        for name in filter(help_texts.__contains__, entries):
            _add_flag(group, entries[name], help_texts[name])


def get_help_texts(names: Iterable[str]) -> dict[str, str]:
    """Return help texts without defaults, for a command whose defaults are a saved run's."""
    return {name: SETTINGS[name].metadata["help"] for name in names}


def add_config_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--help-all", action=_ShowAllFlags, nargs=0, help="show every setting")
    parser.add_argument(
        "--config",
        metavar="FILE.toml",
        help="a file of settings, which flags override (default: none)",
    )
    common = {name: _describe_setting(SETTINGS[name]) for name in COMMON_SETTINGS}
    add_flags(parser, dict.fromkeys(SETTINGS, argparse.SUPPRESS) | common)


def add_strategy_flags(parser: argparse.ArgumentParser, algo: str | None, file: str | None) -> None:
    """Add the flags of the user's strategy that `algo` or the config file selects, if any."""
    if file is not None and not os.path.isfile(os.path.expanduser(file)):
        file = None  # a pipe can be read only once, and a missing file is reported later
    algo = merge_sources(file, {"algo": algo}).get("algo")
    if algo is None or algo in BUILTIN_STRATEGIES:
        return
    from mpi_es.strategies.loading import load_strategy_class

    entries = get_strategy_fields(load_strategy_class(algo).Settings)
    group = parser.add_argument_group(f"settings of {algo}", conflict_handler="resolve")
    for name, entry in entries.items():
        if entry is not SETTINGS.get(name):
            _add_flag(group, entry, _describe_setting(entry))
    parser.set_defaults(strategy_setting_names=tuple(entries))


def get_specified_settings(options: argparse.Namespace) -> dict[str, Any]:
    names = {*SETTINGS, *getattr(options, "strategy_setting_names", ())}
    return {name: x for name, x in vars(options).items() if name in names and x is not None}


def _add_flag(group: Any, entry: Field[Any], help_text: str) -> None:
    value_type = entry.metadata["value_type"]
    options: dict[str, Any] = {"metavar": value_type.metavar}
    if not value_type.metavar:
        options = {"action": argparse.BooleanOptionalAction}
    elif value_type.is_list:
        options |= {"nargs": "+", "action": "extend" if value_type.accumulates else "store"}
    flag = format_flag(entry.name.lower())
    group.add_argument(flag, dest=entry.name, help=help_text.replace("%", "%%"), **options)


def _describe_setting(entry: Field[Any]) -> str:
    text, default = entry.metadata["help"], entry.default
    if entry is SETTINGS.get(entry.name) and entry.name in COMMON_SETTINGS:
        default = COMMON_SETTINGS[entry.name]
    elif isinstance(default, bool):
        default = "on" if default else "off"
    elif isinstance(default, tuple):
        default = " ".join(map(str, default)) or None
    if default is not None and default is not MISSING:
        text += f" (default: {default})"
    return text
