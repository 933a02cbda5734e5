"""One policy's evaluation episodes, which grow in stages along a fixed sequence of seeds."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from mpi_es.arrays import Floats, Ints, State
from mpi_es.evaluation.metrics import estimate_metrics
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.records import (
    MAX_EPISODE_STEPS,
    Records,
    compute_early_end_fraction,
    count_truncated,
    is_skipped,
    name_columns,
)
from mpi_es.scores import Estimate, EvaluatedPolicy, compute_mean, estimate_mean
from mpi_es.seeds import Stream, draw_episode_seeds

T = TypeVar("T")
Procedure = Generator[list[Batch], list[Records], T]


@dataclass
class EpisodeSource:
    """The seeds and limits that several series share, so that their episodes are paired."""

    problem: Problem
    aggregate: str
    seed: int
    stream: Stream
    index: int
    truncation_limit: int = MAX_EPISODE_STEPS

    def draw_seeds(self, count: int) -> Ints:
        return draw_episode_seeds(self.seed, self.stream, self.index, count)

    def create_batch(self, policy: State, tasks: Sequence[Task], seeds: Ints) -> Batch:
        """Return one policy's whole episodes. `seeds` is (episodes,) or (tasks, episodes)."""
        task_seeds = np.empty((1, len(tasks), seeds.shape[-1]), np.int64)
        task_seeds[0] = seeds
        parameters = policy["parameters"]
        return Batch(
            lambda _: parameters[None],
            tasks,
            task_seeds,
            policy["mean"],
            policy["scale"],
            low_rank=self.problem.create_block_members(parameters),
            stream=self.stream,
            truncation_limit=self.truncation_limit,
        )


class EpisodeSeries:
    def __init__(
        self, source: EpisodeSource, policy: EvaluatedPolicy, tasks: Sequence[Task] = ()
    ) -> None:
        self.source, self.policy = source, policy
        self._tasks = tasks or source.problem.get_tasks()
        self.records = name_columns(np.empty((len(self._tasks), 0, source.problem.record_size)))
        self.samples, self.estimate = np.empty(0), Estimate()
        self.violation = policy.violation  # until a test of the constraints replaces it

    def __len__(self) -> int:
        return self.records.shape[1]

    @property
    def step_count(self) -> float:
        return float(self.records["steps"].sum())

    @property
    def truncated_count(self) -> int:
        return count_truncated(self.records)

    @property
    def skipped_count(self) -> int:
        return len(self) - self.estimate.episode_count

    def create_batch(self, episode_count: int) -> Batch:
        """Return the batch that extends this series to `episode_count` episodes."""
        seeds = self.source.draw_seeds(episode_count)[len(self) :]
        return self.source.create_batch(self.policy.arrays, self._tasks, seeds)

    def copy(self) -> "EpisodeSeries":
        """Return a copy, which a comparison can extend without changing this series."""
        series = EpisodeSeries(self.source, self.policy)
        series.append(self.records)
        return series

    def append(self, records: Records) -> None:
        self.records = np.concatenate((self.records, records), axis=1)
        self.samples = compute_samples(self.records, self.source.aggregate)
        self.estimate = estimate_mean(self.samples)

    def get_evaluated_policy(self, is_held_out: bool = False) -> EvaluatedPolicy:
        policy = EvaluatedPolicy(
            self.policy.arrays,
            self.policy.generation,
            self.estimate,
            truncated_count=self.truncated_count,
            truncation_limit=self.source.truncation_limit,
            metrics=estimate_metrics(self.source.problem.metric_layout, self.records),
            violation=self.violation,
        )
        if not is_held_out:
            return policy
        step_limits = self.source.problem.get_step_limits(self._tasks)
        return policy._replace(
            held_out_returns=self.records["return"].copy(),
            early_end_fraction=compute_early_end_fraction(self.records, step_limits),
        )


def extend_series(episode_count: int, *all_series: EpisodeSeries) -> Procedure[None]:
    """Bring every series to `episode_count` episodes, in one round."""
    if pending := [series for series in all_series if len(series) < episode_count]:
        results = yield [series.create_batch(episode_count) for series in pending]
        for series, records in zip(pending, results, strict=True):
            series.append(records[0])


def compute_task_returns(records: Records) -> Floats:
    """Return each task's mean return over the seeds that no task skipped."""
    return compute_mean(records["return"][:, ~is_skipped(records).any(axis=0)])


def compute_samples(records: Records, aggregate: str) -> Floats:
    """Return one sample per seed, whose mean is the score: NaN if skipped, -inf if not finite."""
    returns = records["return"]
    if aggregate == "worst":
        samples = returns[compute_task_returns(records).argmin()]
    else:
        samples = compute_mean(returns.T)
    samples = np.where(np.isfinite(samples), samples, -np.inf)
    samples[is_skipped(records).any(axis=0)] = np.nan
    return samples
