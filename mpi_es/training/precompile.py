"""Kernels compile on first use. One rank per node triggers that, and the rest load its cache."""

import numpy as np

from mpi_es.policies.normaliser import Normaliser, create_moments
from mpi_es.strategies.loading import is_auto, load_strategy_class
from mpi_es.strategies.noise import Noise
from mpi_es.strategies.registry import BUILTIN_STRATEGIES

DIM = 32


def precompile_update(algo: str, has_normaliser: bool) -> None:
    """Run one generation of a small search."""
    names = {algo, "cmaes"} if is_auto(algo) else {algo}
    for name in names & set(BUILTIN_STRATEGIES):  # a user's class may not accept this dimension
        block = np.sin(np.arange(64 * DIM, dtype=np.float32))
        strategy = load_strategy_class(name)(np.zeros(DIM), noise=Noise(block, DIM))
        strategy.tell(strategy.ask()[:].sum(axis=1))
    if has_normaliser:
        Normaliser(1).update(create_moments(1) + 1)
