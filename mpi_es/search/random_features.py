"""The default policy of `auto`: a linear policy and random features in one hidden layer."""

from collections.abc import Sequence

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.policies.network_model import NetworkModel
from mpi_es.policies.normaliser import create_sums
from mpi_es.seeds import Stream, create_generator

FEATURE_COUNT = 32
FEATURE_SHARPNESS = 3.0  # standard deviation of a feature's argument to tanh
LINEAR_GAIN = 2.0  # tanh is nearly linear up to 1 / LINEAR_GAIN, which gives an output of 1
SENSITIVITY_SAMPLES = 200


def create_initial_parameters(
    model: NetworkModel, input_weights: Sequence[float], seed: int, search_index: int
) -> Floats:
    """Return parameters with zero outputs. A single hidden layer gets a linear unit per output.

    Its other units are random features in every second search, and otherwise start at zero.
    """
    rng = create_generator(seed, Stream.WEIGHTS, search_index)
    parameters, output_count = model.create_initial_parameters(rng), model.output_count
    if model.kind == "mlp" and len(model.hidden) == 1 and model.hidden[0] > output_count:
        (weights, biases), (output_weights, _) = model.split_layers(parameters)
        variance = np.square(input_weights).sum() or model.observation_size
        deviation = search_index % 2 * FEATURE_SHARPNESS / np.sqrt(variance + model.bias)
        weights[:], biases[:] = (rng.normal(0, deviation, x.shape) for x in (weights, biases))
        weights[:, :output_count] = biases[:output_count] = 0
        output_weights[:output_count] = LINEAR_GAIN * np.eye(output_count)
    return parameters


def measure_sensitivity(
    model: NetworkModel, parameters: Floats, inputs: Floats, rng: np.random.Generator
) -> float:
    """Return the outputs' standard deviation per unit of sigma, on rows of normalised `inputs`."""
    size, epsilon = model.observation_size, 1e-4
    state, sums = model.create_state(np.zeros(size), np.ones(size)), create_sums(size)
    action, outputs = np.zeros(len(model.action_head)), state.activations[-model.output_count :]
    squares = 0.0
    for row in rng.choice(inputs, SENSITIVITY_SAMPLES):
        model.reset_state(state)
        perturbed = parameters + epsilon * rng.standard_normal(model.dim)
        model.action_kernel(state, perturbed, row, sums, action)
        squares += float(outputs @ outputs)  # the unperturbed outputs are zero
    return float(np.sqrt(squares / SENSITIVITY_SAMPLES / len(outputs)) / epsilon)
