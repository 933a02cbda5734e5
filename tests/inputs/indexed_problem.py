"""A minimal `Problem` for tests of the executor."""

from contextlib import contextmanager

import numpy as np

from mpi_es.distributed.executor import RolloutExecutor
from mpi_es.distributed.settings import ExecutorSettings
from mpi_es.distributed.startup import join_job
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.records import RETURN, STEPS


class IndexedProblem(Problem):
    """An episode's return is `function(episode_index)`. The first moment counts episodes."""

    names, dim, observation_size = ("indexed",), 1, 1

    def __init__(self, function, preferred_batch_size=1):
        self.function, self.preferred_batch_size, self.ranges = function, preferred_batch_size, []

    def run_episodes(self, batch, start_index, stop_index, moments, poll):
        self.ranges.append((start_index, stop_index))
        records = np.zeros((stop_index - start_index, self.record_size))
        for record, index in zip(records, range(start_index, stop_index), strict=True):
            record[RETURN], record[STEPS] = self.function(index), 1
            moments[0] += 1
        return records


def create_batch(episode_count):
    seeds = np.zeros((episode_count, 1, 1), np.int64)
    return Batch(np.zeros_like, [Task(0)], seeds, np.zeros(1), np.ones(1), updates_normaliser=True)


@contextmanager
def open_executor(problem, notes=None, comm=None, **options):
    """Yields the stop monitor and a function from an episode count to (records, moments)."""
    with join_job(comm=comm) as (communicator, stop_monitor):
        executor = RolloutExecutor(communicator, problem, stop_monitor, ExecutorSettings(**options))
        if notes is not None:
            executor.on_note = notes.append

        def run_episodes(episode_count):
            [(records, moments)] = executor.run_episodes([create_batch(episode_count)])
            return records[:, 0, 0], moments

        yield stop_monitor, run_episodes
