"""Fitness transforms: search heuristics that change the ranking of members, and never a score."""

from typing import Any

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.config.schema import Config
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.problems.records import Records
from mpi_es.scores import compute_mean


def transform_returns(
    config: Config, problem: Problem, batch: Batch, records: Records, strength: float = 1.0
) -> Floats:
    """Return (members, tasks, episodes) returns, less survival bonus and per-step penalty.

    `strength` is a factor on both.
    """
    returns, steps = records["return"], records["steps"]
    if config.keep_bonus < 1:
        bonuses = problem.get_survival_bonuses(batch.tasks)[:, None]
        returns = returns - strength * (1 - config.keep_bonus) * bonuses * steps
    if config.toll:
        returns = (
            returns - strength * config.toll * compute_reward_rates(returns, steps)[:, None] * steps
        )
    return returns


def compute_reward_rates(returns: Floats, steps: Floats) -> Floats:
    """Return each task's mean reward per step over its finite returns, or 0 if it is negative."""
    is_valid = np.isfinite(returns)
    total_return, total_steps = (x.sum(axis=(0, 2), where=is_valid) for x in (returns, steps))
    return np.maximum(total_return, 0) / np.maximum(total_steps, 1)


def is_flat_within_groups(fitness: Floats, seeds: Ints) -> bool:
    """Return whether some adjacent members share a seed, and all those have equal fitness."""
    has_same_seed = seeds[1:] == seeds[:-1]
    return bool(has_same_seed.any() and (fitness[1:] == fitness[:-1])[has_same_seed].all())


def summarize_fitness(fitness: Floats, task_fitness: Floats, name_count: int) -> dict[str, Any]:
    """Return a history row's fitness columns. Members with no finite fitness are only counted."""
    is_valid = np.isfinite(fitness)
    valid = fitness[is_valid]
    invalid_count = len(fitness) - len(valid)
    valid = valid if len(valid) else np.full(1, np.nan)
    mean_fitness = compute_mean(valid)
    if task_fitness.shape[1] == 1:
        task_means = mean_fitness[None]
    else:
        task_means = compute_mean(compute_mean(task_fitness[is_valid].T).reshape(name_count, -1))
    return {
        "fitness": fitness,
        "mean_fitness": float(mean_fitness),
        "best_fitness": valid.max(),
        "worst_fitness": valid.min(),
        "task_fitness": task_means,
        "invalid": invalid_count,
    }
