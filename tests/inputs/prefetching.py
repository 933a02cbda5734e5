"""Runs that prefetch evaluation episodes as a larger job would: `python prefetching.py RANKS`."""

import sys
from contextlib import contextmanager
from unittest import mock

import mpi_es
from mpi_es.distributed.executor import RolloutExecutor

COMMON = {"preset": "none", "algo": "ars", "population": 8, "seed": 1, "quiet": True}
CASES = {
    "target": COMMON | {"env": "CartPole-v1", "target": 150, "generations": 60},
    "comparisons": COMMON | {"env": "Pendulum-v1", "generations": 12, "eval_episodes": 2},
    "worst": COMMON
    | {"env": ["CartPole-v1", "CartPole-v0"], "aggregate": "worst", "generations": 8},
    "approximate": COMMON
    | {"env": "InvertedPendulum-v5", "cheap_substeps": 1, "target": 40, "generations": 40},
}


@contextmanager
def plan_rounds_for(rank_count):
    """Plan each round for `rank_count` ranks. Yield a list of the rounds' episode counts."""
    execute_round, episode_counts = RolloutExecutor.execute_round, []

    def count_episodes(executor, batches, *arguments):
        episode_counts.append(sum(batch.seeds.size for batch in batches))
        return execute_round(executor, batches, *arguments)

    with (
        mock.patch.object(RolloutExecutor, "execute_round", count_episodes),
        mock.patch.object(RolloutExecutor, "rank_count", rank_count),
    ):
        yield episode_counts


if __name__ == "__main__":
    with plan_rounds_for(int(sys.argv[1])):
        for name, settings in CASES.items():
            mpi_es.train(settings, out=name)
