"""The forward pass of a dense network. Both back ends and `load_policy` run this code."""

from typing import NamedTuple

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.jit import jitable, kernel
from mpi_es.policies.actions import decode_action
from mpi_es.policies.normaliser import normalise


class NetworkState(NamedTuple):
    """A network's shape and working memory."""

    layer_sizes: Ints  # the first counts the hidden state and the observation
    has_bias: bool
    hidden_state_size: int  # 0 unless the network is recurrent
    mean: Floats
    scale: Floats
    clip: float
    head: np.ndarray
    activations: Floats  # of all layers, concatenated; the hidden state comes first


@jitable
def reset_hidden_state(state: NetworkState) -> None:
    for i in range(state.hidden_state_size):
        state.activations[i] = 0.0


@jitable
def compute_action(
    state: NetworkState, parameters: Floats, observation: Floats, sums: Floats, action: Floats
) -> None:
    activations, sizes = state.activations, state.layer_sizes
    network_inputs = activations[state.hidden_state_size :]
    normalise(observation, state.mean, state.scale, sums, network_inputs, state.clip)
    offset, parameter_offset = 0, 0
    for layer in range(1, len(sizes)):
        inputs = activations[offset : offset + sizes[layer - 1]]
        offset += len(inputs)
        outputs = activations[offset : offset + sizes[layer]]
        _apply_affine(parameters[parameter_offset:], state.has_bias, inputs, outputs)
        parameter_offset += (len(inputs) + state.has_bias) * len(outputs)
        if layer < len(sizes) - 1:
            _apply_tanh(outputs)
    for i in range(state.hidden_state_size):
        activations[i] = activations[sizes[0] + i]
    decode_action(state.head, activations[offset:], action)


def _call_compute_action(
    state: NetworkState, parameters: Floats, observation: Floats, sums: Floats, action: Floats
) -> None:
    """Call `compute_action`, so that this kernel and the episode loop share its compilation."""
    compute_action(state, parameters, observation, sums, action)


compute_action_kernel = kernel(_call_compute_action, allocates=False)


@jitable
def _apply_affine(parameters: Floats, has_bias: bool, x: Floats, y: Floats) -> None:
    """Compute y = xW + b, where `parameters` starts with W and then b."""
    row_count, width = np.uint64(len(x)), np.uint64(len(y))  # unsigned, so the loops vectorise
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    for j in range(width):
        y[j] = parameters[row_count * width + j] if has_bias else 0.0
    unrolled_count = row_count - row_count % four
    for i in range(np.uint64(0), unrolled_count, four):  # unrolling saves 3/4 of the stores
        a, b, c, d = x[i], x[i + one], x[i + two], x[i + three]
        for j in range(width):
            index = i * width + j
            first_pair = a * parameters[index] + b * parameters[index + width]
            last_pair = c * parameters[index + two * width] + d * parameters[index + three * width]
            y[j] += first_pair + last_pair
    for i in range(unrolled_count, row_count):
        for j in range(width):
            y[j] += x[i] * parameters[i * width + j]


@jitable
def _apply_tanh(values: Floats) -> None:
    """Apply tanh x = t / (t + 2), where t = exp(2x) − 1. Unlike libm's tanh, this vectorises."""
    for i in range(len(values)):
        z = min(max(values[i], -20.0), 20.0) * (2 / 64)
        t = 0.0
        for term in range(11, 0, -1):  # the Taylor series of exp(z) − 1
            t = (t + 1.0) * (z * (1 / term))
        for _ in range(6):  # each iteration doubles z
            t *= t + 2.0
        values[i] = t / (t + 2.0)
