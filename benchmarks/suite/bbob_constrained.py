"""Targets hit and optimizer CPU time on COCO's bbob-constrained suite, against pycma."""

import contextlib
import math
import time
import warnings
from pathlib import Path
from typing import Any

import cma
import numpy as np
from threadpoolctl import threadpool_limits

import mpi_es
from benchmarks.harness import Fields, create_grid
from benchmarks.harness.tables import format_markdown, group_rows
from benchmarks.suite.bbob import EVALUATIONS_PER_DIMENSION, TrialFinished, open_coco_problem

CASES = create_grid(dim=[5, 10], function=range(1, 55), instance=[1])
TARGETS = np.logspace(2, -6, 41)  # distances of a feasible point's value from the optimal one
SIGMA = 1.0


class Trial:
    """One optimizer's use of a COCO problem. An evaluation gives the value and all constraints."""

    def __init__(self, problem: Any, optimum: float) -> None:
        self.problem, self.optimum = problem, optimum
        self.budget, self.evaluation_count = EVALUATIONS_PER_DIMENSION * problem.dimension, 0
        self.objective_seconds, self.best_distance = 0.0, math.inf

    def evaluate_point(self, x: Any) -> dict[str, Any]:
        if self.evaluation_count == self.budget or self.best_distance <= TARGETS[-1]:
            raise TrialFinished
        start_time = time.thread_time()
        value, constraints = self.problem(x), self.problem.constraint(x)
        if constraints.max() <= 0:
            self.best_distance = min(self.best_distance, value - self.optimum)
        self.evaluation_count += 1
        self.objective_seconds += time.thread_time() - start_time
        return {"objective": value, "g": constraints}


def run_mpi_es(trial: Trial, seed: int, directory: Path) -> None:
    """A whole run, with its start-up, evaluations and run file."""
    mpi_es.train(
        objective=trial.evaluate_point,
        constraints="g<=0",
        minimize=True,
        dim=trial.problem.dimension,
        start=trial.problem.initial_solution,
        sigma=SIGMA,
        steps=trial.budget,
        seed=seed,
        out=directory / "run",
        quiet=True,
    )


def run_pycma(trial: Trial, seed: int, directory: Path) -> None:
    """pycma calls the constraints and then the objective at each point, which counts once."""
    result: dict[str, Any] = {}

    def evaluate_constraints(x: Any) -> Any:
        result.update(trial.evaluate_point(x))
        return result["g"]

    with warnings.catch_warnings(action="ignore"), contextlib.chdir(directory):
        cma.fmin_con2(
            lambda x: result["objective"],
            trial.problem.initial_solution,
            SIGMA,
            evaluate_constraints,
            kwargs_confit={"archives": False, "logging": 0},  # these only cost time
            options={"seed": seed, "verbose": -9},
        )


OPTIMIZERS = {"mpi_es": run_mpi_es, "pycma": run_pycma}


def measure_case(case: Fields, directory: Path) -> Fields:
    values = {}
    with open_coco_problem(case | {"suite": "bbob-constrained"}, directory) as (problem, optimum):
        for name, run_optimizer in OPTIMIZERS.items():
            with threadpool_limits(1), contextlib.suppress(TrialFinished):
                trial, start_time = Trial(problem, optimum), time.process_time()
                run_optimizer(trial, 1000 * case["function"] + case["instance"], directory)
            values[f"{name}_seconds"] = time.process_time() - start_time - trial.objective_seconds
            values[f"{name}_targets"] = int(np.sum(trial.best_distance <= TARGETS))
            values[f"{name}_evaluations"] = trial.evaluation_count
    return values


def format_table(rows: list[Fields]) -> str:
    lines = []
    for (dim,), problems in group_rows(rows, "dim").items():
        for name in OPTIMIZERS:
            fields = (f"{name}_{x}" for x in ("targets", "evaluations", "seconds"))
            targets, count, seconds = (sum(row[x] for row in problems) for x in fields)
            hit = f"{targets:,} of {len(TARGETS) * len(problems):,}"
            lines.append([dim, name, hit, count, seconds, 1e6 * seconds / count])
    header = ["d", "optimizer", "targets hit", "evaluations", "seconds", "µs per evaluation"]
    return format_markdown(header, lines)
