"""CMA-ES needs about as few evaluations as the reference implementation."""

import cma
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from mpi_es.strategies import CMAES
from tests.training.support import mark_slow

TARGET = 1e-8
RUN_COUNT = 11


def compute_sphere(x):
    return (x**2).sum(axis=1)


def compute_rotated_ellipsoid(x):
    dim = x.shape[1]
    return (x @ ROTATIONS[dim]) ** 2 @ 1e6 ** np.linspace(0, 1, dim)


def compute_rosenbrock(x):
    x = x - 1  # the runs start from ones: this puts them at the usual origin
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


ROTATIONS = {d: np.linalg.qr(np.random.default_rng(d).normal(size=(d, d)))[0] for d in (10, 40)}


def count_evaluations(function, dim, seed):
    search, count = CMAES(np.ones(dim), sigma=0.5, seed=seed), 0
    while not search.converged and count < 100 * dim**2 + 5000:
        values = function(np.asarray(search.ask()))
        count += len(values)
        if values.min() < TARGET:
            return count
        search.tell(-values)
    return np.inf


def count_pycma_evaluations(function, dim, seed):
    options = {"seed": seed, "verbose": -9, "ftarget": TARGET}
    search = cma.CMAEvolutionStrategy(np.ones(dim), 0.5, options)
    while not search.stop():
        members = search.ask()
        search.tell(members, function(np.array(members)).tolist())
    return search.countevals if "ftarget" in search.stop() else np.inf


@pytest.mark.parametrize("dim", [10, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "function", [compute_sphere, *mark_slow(compute_rotated_ellipsoid, compute_rosenbrock)]
)
@threadpool_limits.wrap(1)  # BLAS threads spin when other tests use the cores
def test_median_evaluation_count_is_close_to_pycmas(function, dim):
    seeds = range(1, RUN_COUNT + 1)
    median_count = np.median([count_evaluations(function, dim, seed) for seed in seeds])
    pycma_median_count = np.median([count_pycma_evaluations(function, dim, seed) for seed in seeds])
    assert median_count <= 1.15 * pycma_median_count < np.inf
