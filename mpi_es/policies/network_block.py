"""The forward pass of a dense network for a block of members with low-rank perturbations."""

import numpy as np

from mpi_es.arrays import Float32s, Perturbation


class NetworkBlock:
    """Computes y = xW + (xAᵀ)B + b for each member. All share the only large product, xW.

    A matrix with ordinary noise has no A, and its B is that noise.
    """

    def __init__(
        self,
        layers: list[tuple[Float32s, Float32s]],
        perturbations: list[Perturbation],
        hidden_state_size: int,
    ) -> None:
        count, has_bias = len(perturbations[0][0]), len(perturbations) > len(layers)
        self._weights, remaining = [weights for weights, _ in layers], iter(perturbations)
        self._terms: list[list[Float32s]] = []  # for each layer: b, B and any A
        for weights, biases in layers:
            *left, right = next(remaining)
            noise = next(remaining)[0] if has_bias else np.zeros((count, 1), np.float32)
            self._terms.append([biases + noise, right.reshape(count, -1, weights.shape[1]), *left])
        self._hidden_state = np.zeros((count, hidden_state_size), np.float32)

    def compute_outputs(self, inputs: Float32s) -> Float32s:
        is_recurrent = self._hidden_state.shape[1]
        x = np.hstack((self._hidden_state, inputs)) if is_recurrent else inputs
        for index, (biases, right, *left) in enumerate(self._terms):
            coefficients = np.vecdot(left[0], x[:, None]) if left else x
            x = x @ self._weights[index]
            x += biases
            if right.shape[1] == 1:  # `matmul` does not use BLAS for an outer product
                x += coefficients * right[:, 0]
            else:
                x += (coefficients[:, None] @ right)[:, 0]
            if index < len(self._weights) - 1:
                np.tanh(x, out=x)
            if is_recurrent and index == 0:
                self._hidden_state = x
        return x

    def keep_rows(self, is_kept: np.ndarray) -> None:
        self._terms = [[array[is_kept] for array in terms] for terms in self._terms]
        self._hidden_state = self._hidden_state[is_kept]
