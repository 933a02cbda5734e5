"""A few small real runs, and copies of them that tests may modify."""

import json
import re
import shutil
from pathlib import Path

import h5py
import pytest

import mpi_es

MANUAL = (Path(__file__).parents[2] / "docs" / "analysis.md").read_text()
RUNS = {
    "cartpole": {"env": "CartPole-v1", "env_arg": {"max_episode_steps": 30}, "tensorboard": True},
    "pair": {"env": ["CartPole-v1", "CartPole-v0"], "rollout": "gymnasium", "final_episodes": 2},
    "sphere": {"objective": "objectives:sphere", "dim": 3, "target": -2.5, "generations": 500},
    "tetris": {"env": "Tetris-v0", "env_arg": {"width": 6, "height": 10}, "population": 20},
    "mujoco": {"env": "InvertedPendulum-v5", "rollout": "gymnasium", "final_episodes": 2},
    "minimized": {"objective": "numpy.linalg:norm", "dim": 3, "start": 2, "minimize": True},
}


@pytest.fixture(scope="session")
def get_trained_run(tmp_path_factory):
    """Returns the directory of one of `RUNS`, which is trained on first use."""
    root = tmp_path_factory.mktemp("trained")

    def get_run_directory(kind):
        if not (root / kind).exists():
            defaults = {"generations": 3, "population": 8, "quiet": True, "out": root / kind}
            mpi_es.train(defaults | RUNS[kind])
        return root / kind

    return get_run_directory


@pytest.fixture
def copy_run(get_trained_run, tmp_path):
    """Copies a run into `tmp_path`, with other root attributes or settings."""

    def copy_and_edit(kind, name, attrs=(), **settings):
        directory = shutil.copytree(get_trained_run(kind), tmp_path / name)
        with h5py.File(directory / "run.h5", "r+") as file:
            file.attrs["config"] = json.dumps(json.loads(file.attrs["config"]) | settings)
            file.attrs.update(attrs)
        return directory

    return copy_and_edit


@pytest.fixture
def read_snippet():
    """Returns the first code block under a heading of docs/analysis.md."""
    return lambda title: re.search(rf"# {title}\n.*?```\w+\n(.*?)```", MANUAL, re.S)[1]
