"""The runner, the result format, the report and the helpers that benchmarks share."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

Fields = dict[str, Any]


def create_grid(**fields: Iterable[Any]) -> list[Fields]:
    """Return every combination of the fields' values. The last field varies fastest."""
    combinations = itertools.product(*fields.values())
    return [dict(zip(fields, values, strict=True)) for values in combinations]
