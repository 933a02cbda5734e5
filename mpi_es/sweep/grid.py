"""The axes of a sweep: from `KEY=V1,V2` to settings, and from settings to a directory name."""

import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mpi_es.config.fields import format_flag
from mpi_es.config.parsing import get_setting_name
from mpi_es.config.schema import SETTINGS
from mpi_es.errors import UserError

MAX_RUN_COUNT = 10_000
MAX_NAME_LENGTH = 120
SWEEP_SETTINGS = ("out", "time_limit", "quiet")  # these apply to the sweep, not to one run
TABLE_SETTINGS = tuple(name for name, entry in SETTINGS.items() if entry.default_factory is dict)


class Axis(NamedTuple):
    setting: str
    table_key: str  # the KEY of env_arg.KEY; otherwise empty
    words: Sequence[str]

    @property
    def key(self) -> str:
        return f"{self.setting}.{self.table_key}" if self.table_key else self.setting


def parse_grid(specifications: Sequence[str], flags: Mapping[str, Any]) -> list[Axis]:
    """Return the axes in alphabetical order, with the seed last. `flags` apply to every run."""
    axes = sorted(map(_parse_axis, specifications), key=lambda x: (x.key == "seed", x.key))
    keys = [axis.key for axis in axes]
    for axis in axes:
        if keys.count(axis.key) > 1:
            raise UserError(f"--grid has {axis.key} twice. List all of its values once.")
        if axis.key in flags:
            raise UserError(f"{format_flag(axis.key)} is also in --grid. Remove one.")
    _require_run_count(math.prod(len(axis.words) for axis in axes))
    return axes


def create_flags(axes: Sequence[Axis], words: Sequence[str]) -> dict[str, Any]:
    """Return the unvalidated settings of one run, given one value from each axis in `words`."""
    flags: dict[str, Any] = {}
    for axis, word in zip(axes, words, strict=True):
        if axis.table_key:
            flags.setdefault(axis.setting, []).append(f"{axis.table_key}={word}")
        else:
            flags[axis.setting] = word[1:-1] if word[0] + word[-1] == "[]" else word
    return flags


def format_run_name(axes: Sequence[Axis], config: Mapping[str, Any]) -> str:
    """Name a run by its own resolved values only, so that a grid can be extended or reordered."""
    name = ""
    for axis in axes:
        value = config.get(axis.setting)
        value = config[axis.setting].get(axis.table_key) if axis.table_key else value
        name += f"{',' * bool(name)}{axis.key}={_format_value(value)}"
    safe_name = re.sub(r"[^\w.+=,-]+", "_", name, flags=re.ASCII)[:MAX_NAME_LENGTH]
    if safe_name == name:
        return name
    return f"{safe_name}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


def _format_value(value: Any) -> str:
    if isinstance(value, tuple):
        return "_".join(map(_format_value, value)) or "none"
    return value if isinstance(value, str) else json.dumps(value)


def _parse_axis(specification: str) -> Axis:
    key, _, values = specification.partition("=")
    name, dot, table_key = key.strip().lstrip("-").replace("-", "_").partition(".")
    words = _split_values(values)
    if not name or not all(words):
        raise UserError(
            f"--grid takes KEY=V1,V2 with no empty value, such as seed=0..4 or algo=pgpe,cmaes, "
            f"not {specification!r}."
        )
    setting = get_setting_name(name) or name  # otherwise a user's strategy may define it
    if setting in SWEEP_SETTINGS:
        raise UserError(f"--grid {key}: {format_flag(setting)} applies to the whole sweep.")
    if setting in TABLE_SETTINGS and not table_key:
        raise UserError(f"--grid {key} needs one key of the table, as in {setting}.KEY=V1,V2.")
    if dot and setting not in TABLE_SETTINGS:
        raise UserError(f"--grid {key}: only {', '.join(TABLE_SETTINGS)} have keys.")
    expanded: list[str] = []
    for word in words:
        expanded += _expand_range(key, word)
        _require_run_count(len(expanded))
    return Axis(setting, table_key, expanded)


def _split_values(text: str) -> list[str]:
    """Split at the commas outside brackets."""
    words, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth == 0:
            words.append("")
        else:
            words[-1] += character
    if depth:
        raise UserError(f"--grid has unbalanced brackets in {text!r}.")
    return [word.strip() for word in words]


def _expand_range(key: str, word: str) -> list[str]:
    if not (match := re.fullmatch(r"(-?\d{1,18})\.\.(-?\d{1,18})", word)):
        return [word]
    first, last = map(int, match.groups())
    if first > last:
        raise UserError(f"--grid {key}: the range {word} is empty. Write {last}..{first}.")
    _require_run_count(last - first + 1)
    return list(map(str, range(first, last + 1)))


def _require_run_count(run_count: int) -> None:
    if run_count > MAX_RUN_COUNT:
        raise UserError(
            f"--grid has at least {run_count:,} runs, and the limit is {MAX_RUN_COUNT:,}. "
            "Use fewer values, or several sweeps."
        )
