"""Programs that use the public interfaces on every rank: `python extension_programs.py NAME`."""

import sys
import time

import numpy as np
from gymnasium.wrappers import TransformReward
from objectives import sphere

import mpi_es
from examples.docking import make_noisy_docking
from examples.early_stopping import EarlyStopping
from examples.hill_climber import HillClimber


def train_extensions(out, **settings):
    def create_objects():
        return {
            "env": lambda: TransformReward(make_noisy_docking(), lambda reward: 2 * reward),
            "callbacks": [EarlyStopping(4)],
        }

    common = {"algo": HillClimber, "decay": 0.9, "population": 6, "quiet": True, "out": out}
    mpi_es.train(common, generations=settings.get("generations", 100), **create_objects())
    return mpi_es.resume(out, generations=100, **create_objects()) if settings else None


def evaluate_vectors():
    parameters = np.random.default_rng(0).normal(size=(5, 10))
    with mpi_es.open_problem(env="examples.docking:Docking-v0", episodes=2) as problem:
        results = problem.evaluate(parameters if problem.rank == 0 else None, seed=3)
    return np.column_stack(results)


def run_all():
    from mpi4py import MPI

    train_extensions("straight")
    train_extensions("resumed", generations=3)
    np.save(f"results{MPI.COMM_WORLD.rank}.npy", evaluate_vectors())
    group = min(MPI.COMM_WORLD.rank, 1)
    comm = MPI.COMM_WORLD.Split(group)
    settings = {"dim": 4, "population": 6, "generations": 5, "quiet": True}
    mpi_es.train(settings, objective=sphere, seed=group, out=f"group{group}", comm=comm)


def train_with_different_seeds():
    from mpi4py import MPI

    rank = MPI.COMM_WORLD.rank
    mpi_es.train(objective=sphere, dim=2, seed=rank, out=f"run{rank}", quiet=rank > 0)


def block_in_callback():
    class BlockingCallback(mpi_es.Callback):
        def on_generation(self, record):
            time.sleep(1000 * (record["generation"] == 50))

    mpi_es.train(objective=sphere, dim=9, time_limit=8, callbacks=[BlockingCallback()], out="run")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
