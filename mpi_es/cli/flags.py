"""Flags generated from the settings. Values stay strings until the config parser validates them."""

import argparse
import os
from collections.abc import Iterable
from dataclasses import Field
from typing import Any

from mpi_es.config.fields import format_flag
from mpi_es.config.parsing import merge_sources
from mpi_es.config.schema import GROUPS, SETTINGS
from mpi_es.strategies.registry import BUILTIN_STRATEGIES, load_strategy_class
from mpi_es.strategies.settings import get_strategy_fields


def add_flags(parser: argparse.ArgumentParser, names: Iterable[str], hidden: bool = False) -> None:
    selected = set(names)
    for title, entries in GROUPS.items():
        group = parser.add_argument_group(title)  # --help omits an empty one
        for name in filter(selected.__contains__, entries):
            _add_flag(group, entries[name], hidden)


def add_config_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE.toml", help="defaults < preset < file < flags")
    add_flags(parser, SETTINGS)


def add_strategy_flags(parser: argparse.ArgumentParser, algo: str | None, file: str | None) -> None:
    """Add the flags of the user's strategy that `algo` or the config file selects, if any."""
    if file is not None and not os.path.isfile(os.path.expanduser(file)):
        file = None  # a pipe can be read only once, and a missing file is reported later
    algo = merge_sources(file, {"algo": algo}).get("algo")
    if algo is None or algo in BUILTIN_STRATEGIES:
        return
    entries = get_strategy_fields(load_strategy_class(algo).Settings)
    group = parser.add_argument_group(f"settings of {algo}", conflict_handler="resolve")
    for name, entry in entries.items():
        if entry is not SETTINGS.get(name):
            _add_flag(group, entry)
    parser.set_defaults(strategy_setting_names=tuple(entries))


def get_specified_settings(options: argparse.Namespace) -> dict[str, Any]:
    names = {*SETTINGS, *getattr(options, "strategy_setting_names", ())}
    return {name: x for name, x in vars(options).items() if name in names and x is not None}


def _add_flag(group: Any, entry: Field[Any], hidden: bool = False) -> None:
    value_type, help_text = entry.metadata["value_type"], entry.metadata["help"].replace("%", "%%")
    options: dict[str, Any] = {"metavar": value_type.metavar}
    if not value_type.metavar:
        options = {"action": argparse.BooleanOptionalAction}
    elif value_type.is_list:
        options |= {"nargs": "+", "action": "extend" if value_type.accumulates else "store"}
    flag = format_flag(entry.name.lower())
    group.add_argument(
        flag, dest=entry.name, help=argparse.SUPPRESS if hidden else help_text, **options
    )
