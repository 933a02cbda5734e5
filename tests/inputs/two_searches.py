"""Trains a run whose scheduler has two searches. As a program, it takes OUT and GENERATIONS."""

import os
import sys
from dataclasses import replace
from unittest import mock

import mpi_es
from mpi_es.planning.strategy_settings import resolve_strategy
from mpi_es.scheduling.restarts import RestartScheduler
from mpi_es.search.search import Search

TASK = {"env": "CartPole-v1", "preset": "none", "final_episodes": 2, "quiet": True}
FIRST = {"algo": "ars", "population": 8}
# The second search also has its own horizon, fitness transform, seeds and restarts.
HEURISTICS = {"horizon": 15, "horizon_growth": 2.0, "toll": 0.5, "common_seeds": False}
SECOND = HEURISTICS | {"algo": "cmaes", "restart_after": 2}
SECOND_POPULATION = 5


def create_scheduler(config, problem, noise, origin):
    other = replace(config, **SECOND, strategy_values={"population": SECOND_POPULATION})
    other = resolve_strategy(other, problem.dim)
    return RestartScheduler([Search(x, problem, noise, origin) for x in (config, other)])


def train_or_resume(output_directory, generation_count):
    with mock.patch("mpi_es.training.state.create_scheduler", create_scheduler):
        if os.path.exists(f"{output_directory}/run.h5"):
            return mpi_es.resume(output_directory, generations=generation_count)
        return mpi_es.train(TASK | FIRST, generations=generation_count, out=output_directory)


if __name__ == "__main__":
    train_or_resume(sys.argv[1], int(sys.argv[2]))
