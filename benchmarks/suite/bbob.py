"""Targets hit and optimizer CPU time on COCO's BBOB suites, for `cmaes` and for pycma."""

import contextlib
import math
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cma
import cocoex
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Fields, create_grid
from benchmarks.harness.tables import format_markdown, group_rows
from mpi_es.strategies import CMAES

CASES = create_grid(
    suite=["bbob-boxed", "bbob-mixint"], dim=[10, 20], function=range(1, 25), instance=range(1, 5)
)
TARGETS = np.logspace(2, -8, 51)  # distances from the optimal value
EVALUATIONS_PER_DIMENSION, MAX_RESTARTS = 1000, 99


class TrialFinished(Exception):
    """The budget is spent, or the last target is hit."""


class Trial:
    """One optimizer's use of a COCO problem, with its evaluation count and their CPU time."""

    def __init__(self, problem: Any, optimum: float) -> None:
        self.problem, self.optimum = problem, optimum
        self.integers = list(range(problem.number_of_integer_variables))
        self.remaining_count = EVALUATIONS_PER_DIMENSION * problem.dimension
        self.objective_seconds, self.best_distance = 0.0, math.inf

    def evaluate_points(self, points: Any) -> list[float]:
        start_time = time.process_time()
        points = np.asarray(points)[: self.remaining_count]
        assert ((self.problem.lower_bounds <= points) & (points <= self.problem.upper_bounds)).all()
        values = [self.problem(point) for point in points]
        self.remaining_count -= len(values)
        self.best_distance = min(self.best_distance, min(values) - self.optimum)
        self.objective_seconds += time.process_time() - start_time
        if not self.remaining_count or self.best_distance <= TARGETS[-1]:
            raise TrialFinished
        return values


def run_mpi_es(trial: Trial, seed: int) -> None:
    search = CMAES(
        np.array(trial.problem.initial_solution),
        seed=seed,
        minimize=True,
        bounds=np.column_stack((trial.problem.lower_bounds, trial.problem.upper_bounds)),
        integers=trial.integers,
        restarts=MAX_RESTARTS,
    )
    while not search.converged:
        search.tell(trial.evaluate_points(search.ask()))


def run_pycma(trial: Trial, seed: int) -> None:
    low, high = trial.problem.lower_bounds, trial.problem.upper_bounds
    widths = high - low
    widths[trial.integers] += 1
    options = {
        "seed": seed,
        "bounds": [low.tolist(), high.tolist()],
        "integer_variables": trial.integers,
        "CMA_stds": widths,
        "eval_final_mean": False,
        "verbose": -9,
    }
    start, objective = np.array(trial.problem.initial_solution), trial.evaluate_points
    cma.fmin2(None, start, 0.25, options, parallel_objective=objective, restarts=MAX_RESTARTS)


@contextlib.contextmanager
def open_coco_problem(case: Fields, directory: Path) -> Iterator[tuple[Any, float]]:
    """Yield a problem and its optimal value. The problem is valid while its suite exists."""
    selection = f"dimensions: {case['dim']} function_indices: {case['function']}"
    suite = cocoex.Suite(case["suite"], f"instances: {case['instance']}", selection)
    problem = suite[0]
    # cocoex exposes the optimum only by writing its coordinates to the working directory.
    with contextlib.chdir(directory):
        problem._best_parameter("print")
        optimum = problem(np.loadtxt("._bbob_problem_best_parameter.txt"))
    yield problem, optimum


def measure_case(case: Fields, directory: Path) -> Fields:
    values = {}
    with open_coco_problem(case, directory) as (problem, optimum):
        for name, run_optimizer in (("mpi_es", run_mpi_es), ("pycma", run_pycma)):
            with threadpool_limits(1), contextlib.suppress(TrialFinished):
                trial, start_time = Trial(problem, optimum), time.process_time()
                run_optimizer(trial, 1000 * case["function"] + case["instance"])
            values[f"{name}_seconds"] = time.process_time() - start_time - trial.objective_seconds
            values[f"{name}_targets"] = int(np.sum(trial.best_distance <= TARGETS))
    return values


def format_difference(rows: list[Fields]) -> str:
    """The functions are fixed, so the standard error counts only the variance of instances."""
    total, variance = 0, 0.0
    for instances in group_rows(rows, "function").values():
        differences = [row["mpi_es_targets"] - row["pycma_targets"] for row in instances]
        total += sum(differences)
        sample_variance = statistics.variance(differences) if len(instances) > 1 else math.nan
        variance += len(instances) * sample_variance
    return f"{total:+} ± {math.sqrt(variance):.0f}"


def format_table(rows: list[Fields]) -> str:
    fields, lines = ("mpi_es_targets", "pycma_targets", "mpi_es_seconds", "pycma_seconds"), []
    for labels, problems in group_rows(rows, "suite", "dim").items():
        totals = [sum(problem[field] for problem in problems) for field in fields]
        target_count = len(TARGETS) * len(problems)
        lines.append([*labels, target_count, *totals[:2], format_difference(problems), *totals[2:]])
    header = ["suite", "d", "targets", "hit by `cmaes`", "hit by pycma", "difference"]
    return format_markdown([*header, "seconds of `cmaes`", "seconds of pycma"], lines)
