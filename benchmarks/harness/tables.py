"""Group result rows, and format them as Markdown."""

import statistics
from collections import defaultdict
from typing import Any

from benchmarks.harness import Fields


def group_rows(rows: list[Fields], *fields: str) -> dict[tuple[Any, ...], list[Fields]]:
    """Return the rows for each combination of the `fields`' values, sorted by those values."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[field] for field in fields)].append(row)
    return dict(sorted(groups.items()))


def compute_median(rows: list[Fields], field: str) -> float:
    return statistics.median(row[field] for row in rows)


def format_number(value: float) -> str:
    """Keep three significant digits, or all digits before the decimal point."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_scores(rows: list[Fields]) -> str:
    """Return the median score, followed by each seed's score if there are several."""
    scores = "; ".join(map(format_number, sorted(row["score"] for row in rows)))
    median = format_number(compute_median(rows, "score"))
    return f"{median} ({scores})" if len(rows) > 1 else median


def format_markdown(header: list[str], lines: list[list[Any]]) -> str:
    def format_line(cells: list[Any]) -> str:
        texts = (cell if isinstance(cell, str) else format_number(cell) for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([format_line(header), "|---" * len(header) + "|", *map(format_line, lines)])


def format_step_costs(rows: list[Fields], fields: list[str], reference_label: str) -> str:
    """Tabulate microseconds per step, each with its speed as a share of the reference's speed."""
    lines = []
    for labels, runs in group_rows(rows, *fields).items():
        reference, cells = compute_median(runs, "reference_us"), []
        for field in ("search_us", "command_us"):
            measured_runs = [run for run in runs if field in run]
            cost = compute_median(measured_runs, field) if measured_runs else None
            cells.append(f"{format_number(cost)} ({reference / cost:.0%})" if cost else "no result")
        lines.append([*labels, reference, *cells])
    header = [*(field.replace("_", " ") for field in fields), reference_label, "search", "command"]
    return format_markdown(header, lines)
