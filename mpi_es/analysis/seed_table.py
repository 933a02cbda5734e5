"""The table over seeds: a row for each group of runs that differ only in seed."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mpi_es.analysis import seed_statistics
from mpi_es.analysis.grouping import group_by_settings, group_summaries_by_task
from mpi_es.analysis.summary import Summary, list_metric_names
from mpi_es.arrays import Floats
from mpi_es.formats import MAX_PRINTED_METRICS, format_percentage, format_score
from mpi_es.scores import get_sign
from mpi_es.storage import FILE_NAME
from mpi_es.storage.reader import Run

Interval = tuple[float, float]


def create_seed_summary(run: Run) -> Summary:
    """Return what the table needs of one run. Unlike the history, this needs no further read."""
    return {
        "run": str(run.folder if run.path.name == FILE_NAME else run.path),
        "task": " ".join(run.tasks),
        **{name: run.attrs[name] for name in ("status", "stop_reason", "generations", "config")},
        "score": run.score,
        "feasible": run.feasible,
        "metrics": run.metrics,
    }


@dataclass
class SeedRow:
    """One group's runs and statistics. Rows are numbered from 1."""

    number: int
    runs: list[Summary]  # one per seed
    baseline: "SeedRow | None"  # the first row of the same task; None in that row

    @property
    def config(self) -> dict[str, Any]:
        return self.runs[0]["config"]

    @cached_property
    def scores(self) -> Floats:
        return seed_statistics.collect_scores(self.runs)

    @cached_property
    def maximized_scores(self) -> Floats:
        return get_sign(self.config.get("minimize", False)) * self.scores

    @cached_property
    def statistics(self) -> seed_statistics.SeedStatistics:
        return seed_statistics.summarize_seeds(self.runs)


class Column(NamedTuple):
    """A statistic of every row. All output formats derive from a sequence of these."""

    name: str  # in CSV, JSON and Python
    compute: Callable[[SeedRow], float | Interval | None]  # None where it does not apply
    header: str = ""  # in a terminal and in LaTeX, which omit a column that has none
    format_number: Callable[[float], str] = format_score
    is_interval: bool = False


def _compute_mean(row: SeedRow) -> float:
    with np.errstate(all="ignore"):
        return float(row.scores.mean())


def _compute_standard_deviation(row: SeedRow) -> float | None:
    with np.errstate(all="ignore"):
        return float(row.scores.std(ddof=1)) if len(row.runs) > 1 else None


def _get_interquartile_mean_interval(row: SeedRow) -> Interval | None:
    return row.statistics.interval if len(row.runs) > 1 else None


def _compute_success_rate(row: SeedRow) -> float | None:
    success_count = row.statistics.success_count
    return None if success_count is None else success_count / len(row.runs)


def _compute_improvement(row: SeedRow) -> float | None:
    if not row.baseline:
        return None
    samples = row.maximized_scores, row.baseline.maximized_scores
    return float(seed_statistics.compute_improvement_probability(*samples))


def _compute_improvement_interval(row: SeedRow) -> Interval | None:
    if not row.baseline or min(len(row.runs), len(row.baseline.runs)) < 2:
        return None
    return seed_statistics.compute_bootstrap_interval(
        row.maximized_scores,
        row.baseline.maximized_scores,
        statistic=seed_statistics.compute_improvement_probability,
    )


SCORE_COLUMNS = (
    Column("seeds", attrgetter("statistics.seed_count"), "seeds", str),
    Column("finished", attrgetter("statistics.finished_count"), "finished", str),
    Column("mean", _compute_mean),
    Column("standard_deviation", _compute_standard_deviation),
    Column("median", attrgetter("statistics.median"), "median"),
    Column("iqm", attrgetter("statistics.interquartile_mean"), "IQM"),
    Column("iqm_interval", _get_interquartile_mean_interval, "95% interval", is_interval=True),
    Column("success_rate", _compute_success_rate, "success", format_percentage),
    Column("baseline_row", lambda row: row.baseline.number if row.baseline else None),
    Column("probability_of_improvement", _compute_improvement, "P(better)", "{:.2f}".format),
    Column(
        "probability_of_improvement_interval",
        _compute_improvement_interval,
        "95% interval",
        "{:.2f}".format,
        is_interval=True,
    ),
)


def _compute_feasible_rate(row: SeedRow) -> float | None:
    feasible_count = sum(bool(run["feasible"]) for run in row.runs)
    return feasible_count / len(row.runs) if row.config["constraints"] else None


def _compute_metric_mean(row: SeedRow, name: str) -> float | None:
    """Return None unless every seed has a value, since a mean of the others would be biased."""
    mean = sum(run["metrics"].get(name, math.nan) for run in row.runs) / len(row.runs)
    return None if math.isnan(mean) else mean


def _create_metric_columns(runs: Sequence[Summary]) -> Iterator[Column]:
    if any(run["config"]["constraints"] for run in runs):
        yield Column("feasible_rate", _compute_feasible_rate, "feasible", format_percentage)
    for index, name in enumerate(list_metric_names(runs)):
        header = name if index < MAX_PRINTED_METRICS else ""
        yield Column(f"metric.{name}", partial(_compute_metric_mean, name=name), header)


class SeedTable:
    def __init__(self, runs: Sequence[Summary], columns: Sequence[Column] = SCORE_COLUMNS) -> None:
        self.columns = [*columns, *_create_metric_columns(runs)]
        self.rows: list[SeedRow] = []
        self._rows_by_task: list[list[SeedRow]] = []
        for task_runs in group_summaries_by_task(runs):
            task_rows: list[SeedRow] = []
            for group in group_by_settings(task_runs):
                distinct_runs = seed_statistics.select_distinct_seeds(group)
                baseline = task_rows[0] if task_rows else None
                task_rows.append(SeedRow(len(self.rows) + 1, distinct_runs, baseline))
                self.rows.append(task_rows[-1])
            self._rows_by_task.append(task_rows)

    def create_records(self) -> list[dict[str, Any]]:
        """Return every value of each row, as JSON-serializable data."""
        return [
            {
                "row": row.number,
                "task": row.runs[0]["task"],
                **{column.name: column.compute(row) for column in self.columns},
                "probability_over_row": probabilities,
                "runs": [run["run"] for run in row.runs],
                "scores": [run["score"] for run in row.runs],
                "config": {x: row.config[x] for x in row.config if x not in ("seed", "out")},
            }
            for task_rows in self._rows_by_task
            for row, probabilities in zip(task_rows, _compare_all_pairs(task_rows), strict=True)
        ]


def _compare_all_pairs(rows: Sequence[SeedRow]) -> list[dict[int, float]]:
    """Return each row's probability of improvement over each other row, by row number."""
    probabilities = np.empty((len(rows), len(rows)))
    seed_counts = np.array([len(row.runs) for row in rows])
    for seed_count in np.unique(seed_counts):  # a SciPy call per pair would be much slower
        indices = np.flatnonzero(seed_counts == seed_count).tolist()
        others = np.array([rows[index].maximized_scores for index in indices])
        for index, row in enumerate(rows):
            probabilities[index, indices] = seed_statistics.compute_improvement_probability(
                row.maximized_scores[None], others
            )
    return [
        {other.number: x for other, x in zip(rows, values, strict=True) if other is not row}
        for row, values in zip(rows, probabilities.tolist(), strict=True)
    ]
