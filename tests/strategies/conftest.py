import numpy as np
import pytest

from mpi_es.strategies import STRATEGIES
from mpi_es.strategies.loading import load_strategy_class
from mpi_es.strategies.noise import Noise


@pytest.fixture(scope="session")
def noise_block():
    return Noise.create_private(0, 1).block


@pytest.fixture(scope="session")
def create_strategy(noise_block):
    """Creates strategies on one noise block, which is slow to fill. `start` is a mean or a dim."""

    def create(algo, start, **settings):
        mean = np.zeros(start) if isinstance(start, int) else start
        return load_strategy_class(algo)(mean, noise=Noise(noise_block, len(mean)), **settings)

    return create


@pytest.fixture(params=list(STRATEGIES))
def algo(request):
    return request.param
