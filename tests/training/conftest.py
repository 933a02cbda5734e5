import gymnasium
import pytest

import mpi_es


@pytest.fixture
def train(tmp_path, monkeypatch):
    """`mpi_es.train`, with its runs under `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    return mpi_es.train


@pytest.fixture
def register(monkeypatch):
    """Register an environment for one test."""

    def add(name, entry_point, **options):
        spec = gymnasium.envs.registration.EnvSpec(name, entry_point, **options)
        monkeypatch.setitem(gymnasium.registry, name, spec)
        return name

    return add
