"""Whitens the noise on the first layer's weights, by the covariance of the search's own inputs.

A gait's inputs lie near a curve. Isotropic noise changes the actions almost only along its
principal axes, so the weights on the other axes would hardly be searched.
"""

import numpy as np

from mpi_es.arrays import Floats, Ints, State
from mpi_es.errors import UserError
from mpi_es.policies.input_sample import read_products
from mpi_es.policies.network_model import NetworkModel
from mpi_es.strategies.auto import Auto
from mpi_es.strategies.preconditioner import Preconditioner

MAX_INPUT_COUNT = 512  # each generation sums and factorizes a square matrix of this size
SAMPLES_PER_INPUT = 50  # the length of the moving average
# The damping is a fraction of the covariance's trace. It starts high, to let a gait emerge.
INITIAL_DAMPING, MIN_DAMPING = 0.03, 0.001


class InputWhitening:
    def __init__(self, model: NetworkModel, strategy: Auto) -> None:
        self._model, self._strategy = model, strategy
        self._start_generation = strategy.settings.whiten_after  # 0 disables whitening
        size = model.observation_size + 1 if self._start_generation else 0
        self.state: State = {"products": np.zeros((size, size))}

    def is_active(self, generation: int) -> bool:
        return 0 < self._start_generation <= generation

    def reset(self) -> None:
        self.state["products"][:] = 0

    def update(self, moments: Ints) -> None:
        products, size = self.state["products"], self._model.observation_size
        new_products = read_products(moments, size)
        products *= np.exp(-new_products[-1, -1] / (SAMPLES_PER_INPUT * len(products)))
        products += new_products

    def set_preconditioner(self, generation: int) -> None:
        """Set the matrix by which the strategy multiplies the noise of its next generation."""
        self._strategy.preconditioner = self._create_preconditioner(generation)

    def _create_preconditioner(self, generation: int) -> Preconditioner | None:
        model = self._model
        row_count, width = model.observation_size + model.bias, model.layer_sizes[1]
        products = self.state["products"][:row_count, :row_count]
        if not products.any():
            return None
        damping = max(INITIAL_DAMPING * (self._start_generation / generation) ** 3, MIN_DAMPING)
        matrix = compute_whitening_matrix(products, damping)
        return Preconditioner(matrix, model.hidden_state_size * width, width)


def require_supported_inputs(input_count: int) -> None:
    if input_count > MAX_INPUT_COUNT:
        raise UserError(
            f"--whiten-after supports {MAX_INPUT_COUNT} inputs, and the observation has "
            f"{input_count:,}. Remove it."
        )


def compute_whitening_matrix(products: Floats, damping: float) -> Floats:
    """Return M, for which MMᵀ ∝ (C + damping·tr(C)·I)⁻¹ and tr(MᵀCM) = tr(C).

    The second condition keeps the variance of a perturbation's effect on the layer's outputs.
    """
    covariance = products / products.trace()
    damped = covariance + damping * np.eye(len(covariance))
    matrix = np.linalg.inv(np.linalg.cholesky(damped)).T
    return matrix / np.sqrt((matrix * (covariance @ matrix)).sum())
