"""The table over seeds as terminal text, CSV and LaTeX."""

import csv
import io
from collections.abc import Callable
from typing import Any, NamedTuple

from mpi_es.analysis import latex
from mpi_es.analysis.grouping import find_distinguishing_settings
from mpi_es.analysis.seed_table import SeedTable
from mpi_es.analysis.sweep import find_differing_settings
from mpi_es.analysis.text import align_columns, format_csv_cell, format_setting
from mpi_es.config.fields import format_flag

IMPROVEMENT_NOTE = "P(better): the probability that a seed outscores one of its task's first row"


class CellStyle(NamedTuple):
    format_setting_name: Callable[[str], str]
    escape_text: Callable[[str], str]
    convert_number: Callable[[str], str]
    interval_template: str
    missing_value: str


TEXT_STYLE = CellStyle(format_flag, str, str, "{} to {}", "-")
LATEX_STYLE = CellStyle(str, latex.escape_text, latex.convert_number, "[{}, {}]", "--")


def format_text(table: SeedTable) -> str:
    rows, setting_count = _format_cells(table, TEXT_STYLE)
    lines = align_columns(rows, "<" * setting_count + ">" * (len(rows[0]) - setting_count))
    return "\n".join(lines + [IMPROVEMENT_NOTE] * any(row.baseline for row in table.rows))


def format_latex(table: SeedTable) -> str:
    rows, setting_count = _format_cells(table, LATEX_STYLE)
    tabular = latex.format_tabular(rows, "l" * setting_count + "r" * (len(rows[0]) - setting_count))
    return f"% {IMPROVEMENT_NOTE}\n" * any(row.baseline for row in table.rows) + tabular


def format_csv(table: SeedTable) -> str:
    records = table.create_records()
    settings = find_differing_settings([record["config"] for record in records])
    compared_rows = [record["row"] for record in records if record["probability_over_row"]]
    rows = []
    for record in records:
        cells = {"row": record["row"], "task": record["task"]}
        cells |= {f"config.{name}": record["config"].get(name) for name in settings}
        for column in table.columns:
            if column.is_interval:
                low, high = record[column.name] or (None, None)
                cells |= {f"{column.name}.low": low, f"{column.name}.high": high}
            else:
                cells[column.name] = record[column.name]
        probabilities = record["probability_over_row"]
        cells |= {f"probability_over_row.{x}": probabilities.get(x) for x in compared_rows}
        rows.append(cells)
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(
        map(format_csv_cell, row) for row in (rows[0], *(cells.values() for cells in rows))
    )
    return output.getvalue().removesuffix("\n")


def _format_cells(table: SeedTable, style: CellStyle) -> tuple[list[list[str]], int]:
    """Return the header and the rows, and the number of leading columns that hold settings."""
    settings = find_distinguishing_settings([row.config for row in table.rows]) or ["algo"]
    columns = []
    for name in settings:
        texts = (format_setting(row.config.get(name)) for row in table.rows)
        cells = [style.escape_text(text) or style.missing_value for text in texts]
        columns.append([style.escape_text(style.format_setting_name(name)), *cells])
    for column in filter(lambda column: column.header, table.columns):
        values = list(map(column.compute, table.rows))
        if any(value is not None for value in values):
            cells = [_format_value(value, column.format_number, style) for value in values]
            columns.append([style.escape_text(column.header), *cells])
    return [list(row) for row in zip(*columns, strict=True)], len(settings)


def _format_value(value: Any, format_number: Callable[[float], str], style: CellStyle) -> str:
    if value is None:
        return style.missing_value
    if isinstance(value, tuple):
        return style.interval_template.format(
            *(_format_value(bound, format_number, style) for bound in value)
        )
    return style.convert_number(format_number(value))
