"""Programs that use the Python API on every rank: `python drivers.py FUNCTION ARGUMENT...`."""

import json
import os
import signal
import sys

import h5py
import numpy as np

import mpi_es
from mpi_es.distributed.launcher import read_launcher_value
from mpi_es.strategies import STRATEGIES

SMALL_BUDGET = {"generations": 3, "eval_episodes": 2, "final_episodes": 2, "quiet": True}
SHORT_EPISODES = {"population": 8, "env_arg": {"max_episode_steps": 20}}
SPHERE_CONFIG = {"objective": "faulty:compute_sphere", "dim": 5, "algo": "nes", "population": 6}
HOPPER_CONFIG = {"env": "Hopper-v5", "preset": "none", "algo": "ars", "population": 8}
CASES = {
    "strategies": {
        f"{algo}-{rollout}": SHORT_EPISODES
        | {"env": "Pendulum-v1", "algo": algo, "rollout": rollout, "episodes": 2}
        for algo in STRATEGIES
        for rollout in ("auto", "gymnasium")
    },
    "features": {
        "vary": HOPPER_CONFIG | {"vary": {"mass": (0.8, 1.2)}, "draws": 3, "episodes": 2},
        "several": SHORT_EPISODES | {"env": ["CartPole-v1", "CartPole-v0"], "algo": "cem"},
        "approximate": HOPPER_CONFIG | {"cheap_substeps": 4},
        "split-sum": HOPPER_CONFIG | {"algo": "snes", "hidden": [160, 160], "population": 20},
        "two-members": SPHERE_CONFIG | {"population": 2},
        "many-members": SPHERE_CONFIG
        | {"objective": "faulty:compute_noisy_sphere", "population": 1002},
        "target": SPHERE_CONFIG
        | {"algo": "cmaes", "target": -3, "generations": 99, "confirm_episodes": 3},
    },
}


def train_cases(*groups):
    for group in groups:
        for out, settings in CASES[group].items():
            mpi_es.train(SMALL_BUDGET | settings, out=out)


def train_from_json(settings):
    mpi_es.train(json.loads(settings))


def print_cache_writes(function_name, *arguments):
    """Run another driver. Each compilation ends with a rename into the cache directory."""

    def print_destination(event, values):
        if event == "os.rename" and str(values[1]).endswith(".nbc"):
            os.write(1, f"compiled {values[1]}\n".encode())

    sys.addaudithook(print_destination)
    globals()[function_name](*arguments)


def train_with_drift():
    """In generation 3, the last rank's update is off by one bit, as another CPU's could be."""
    from mpi_es.search.search import Search

    tell = Search.update_strategy

    def tell_with_drift(search, *arguments):
        record = tell(search, *arguments)
        if search.age == 3 and read_launcher_value("rank") == read_launcher_value("size") - 1:
            mean = search.strategy.state["mean"]
            mean[0] = np.nextafter(mean[0], np.inf)
        return record

    mpi_es.train(SPHERE_CONFIG, generations=6, out="reference")
    Search.update_strategy = tell_with_drift
    mpi_es.train(SPHERE_CONFIG, generations=6, out="run")


def train_with_node_drift():
    """In generation 2, one entry of the mean changes on the node that lacks rank 0."""
    from mpi_es.arrays import create_view
    from mpi_es.search.search import Search

    tell = Search.update_strategy

    def tell_with_drift(search, *arguments):
        record = tell(search, *arguments)
        if search.age == 2 and read_launcher_value("rank") == 1:
            create_view(search.strategy.mean, writable=True)[-1] += 1
        return record

    config = {"env": "CartPole-v1", "preset": "none", "hidden": [600, 600], "generations": 4}
    config |= {"population": 12, "block_size": 4, "horizon": 20, "final_episodes": 2}
    mpi_es.train(config, out="reference")
    Search.update_strategy = tell_with_drift
    mpi_es.train(config, out="run")


def train_with_signal_during_mpi_init():
    from mpi_es.distributed import startup

    create_communicator = startup.create_communicator

    def create_and_signal(comm):
        communicator = create_communicator(comm)
        os.kill(os.getpid(), signal.SIGUSR1)
        return communicator

    startup.create_communicator = create_and_signal
    mpi_es.train(SPHERE_CONFIG, generations=1000, out="run")


def run_with_short_timeouts(*flags):
    from mpi_es.cli.main import main
    from mpi_es.distributed import slow_episodes, stop_signals, supervisor
    from mpi_es.training import trainer

    trainer.GRACE_SECONDS = supervisor.STOP_GRACE_SECONDS = 0.2
    supervisor.POLL_INTERVAL_SECONDS = supervisor.MIN_INTERRUPTED_SECONDS = 0.2
    if "FAULT" in os.environ:  # a healthy job may need longer on a loaded machine
        stop_signals.FORCED_EXIT_SECONDS = 5.0
    slow_episodes.MIN_SLOW_SECONDS = 1.0
    sys.exit(main(flags))


def resume_with_different_noise():
    from mpi_es.distributed import shared_noise

    mpi_es.train(SPHERE_CONFIG, generations=2, out="run")
    assert not mpi_es.resume("run", generations=3).attrs["notes"]
    fill_block = shared_noise.fill_block
    shared_noise.fill_block = lambda block, seed, *parts: fill_block(block, seed + 1, *parts)
    mpi_es.resume("run", generations=4)


def create_tetris_expert():
    """A run whose policy has Dellacherie's weights."""
    board = {"features": "dellacherie", "height": 6}
    run = mpi_es.train(SMALL_BUDGET, env="Tetris-v0", env_arg=board, population=10, out="expert")
    with h5py.File(run.path, "r+") as file:
        file["policy/parameters"][:] = (-1, 1, -1, -1, -4, -1)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
