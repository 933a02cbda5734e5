"""Formatting and escaping of values for terminals, figures, CSV and JSON."""

import json
import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from mpi_es.config.values import abbreviate_repeats
from mpi_es.formats import format_plural


def escape_unprintable(text: str) -> str:
    """Escape control characters and undecodable bytes, which a terminal might interpret."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def escape_for_plot(text: str) -> str:
    """Escape unprintable characters, and dollar signs, which Matplotlib parses as mathtext."""
    return escape_unprintable(text).replace("$", r"\$")


def format_csv_cell(value: Any) -> Any:
    """Format a CSV cell. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    if isinstance(value, int | float):
        return value if math.isfinite(value) else ""
    text = escape_unprintable(format_setting(value))
    normalized = unicodedata.normalize("NFKC", text)  # some locales evaluate full-width signs
    return "'" + text if normalized.lstrip().startswith(("=", "+", "-", "@")) else text


def align_columns(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """Return a table's lines for a terminal. `alignments` has "<" or ">" for each column."""
    rows = [[escape_unprintable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{alignment}{width}" for alignment, width in zip(alignments, widths, strict=True)]
    return ["  ".join(map(format, row, specs)).rstrip() for row in rows]


def format_setting(value: Any) -> str:
    """Format a setting's value in command-line syntax."""
    if isinstance(value, Mapping):
        return " ".join(f"{key}={_format_argument(x)}" for key, x in sorted(value.items()))
    if isinstance(value, list):
        return " ".join(map(format_setting, abbreviate_repeats(value)))
    return "" if value is None else _format_argument(value)


def _format_argument(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def format_json(value: Any) -> str:
    """Format `value` as strict JSON, in which NaN and infinity become null."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2)


def format_truncation(truncated_count: int) -> str:
    """Return a score's suffix for its truncated episodes, or "" if there are none."""
    episodes = format_plural(truncated_count, "episode")
    return f"; {episodes} truncated at the step limit" if truncated_count else ""
