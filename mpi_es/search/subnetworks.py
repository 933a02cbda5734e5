"""Where the searches of `auto` start in a network with one hidden layer, and what they train.

The layer's first units each feed one output, so that their input weights act as a linear policy.
Each `Initializer` returns parameters whose outputs are zero, and a noise scale for each parameter.
"""

from collections.abc import Callable, Sequence

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.network_model import NetworkModel

FEATURE_COUNT = 32
LINEAR_GAIN = 2.0  # tanh is nearly linear up to 1 / LINEAR_GAIN, which gives an output of 1
EXACT_LINEAR_GAIN = 1024.0  # with this gain, an output of 1 is within 4e-7 of the linear one
FEATURE_SHARPNESS = 2.0  # the standard deviation of a feature's slope, per deviation of its input
SMALL_WIDTH = 8

# (model, input weights, generator) -> (parameters, scales). A scale of 0 fixes its parameter.
Initializer = Callable[[NetworkModel, Sequence[float], np.random.Generator], tuple[Floats, Floats]]


def has_linear_units(model: NetworkModel) -> bool:
    return model.kind == "mlp" and len(model.hidden) == 1 and model.hidden[0] > model.output_count


def start_linear(
    model: NetworkModel, input_weights: Sequence[float], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Train all parameters. The other hidden units start at zero."""
    return _connect_linear_units(model, LINEAR_GAIN), np.ones(model.dim)


def start_with_features(
    model: NetworkModel, input_weights: Sequence[float], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Train all parameters. Each other hidden unit starts as a soft threshold on one input."""
    parameters = _connect_linear_units(model, LINEAR_GAIN)
    weights, biases = model.split_layers(parameters)[0]
    deviations = np.array(input_weights or np.ones(len(weights)))
    units = np.arange(model.output_count, len(biases))
    inputs = rng.choice(np.flatnonzero(deviations) if deviations.any() else 1, len(units))
    slopes = rng.normal(0, FEATURE_SHARPNESS, len(units))
    weights[inputs, units] = slopes / np.where(deviations, deviations, 1)[inputs]
    biases[units] = rng.standard_normal(len(units))
    return parameters, np.ones(model.dim)


def restrict_to_linear(
    model: NetworkModel, input_weights: Sequence[float], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Train only a linear policy."""
    scales = np.zeros(model.dim)
    weights, biases = model.split_layers(scales)[0]
    weights[:, : model.output_count] = biases[: model.output_count] = 1 / EXACT_LINEAR_GAIN
    return _connect_linear_units(model, EXACT_LINEAR_GAIN), scales


def restrict_width(
    model: NetworkModel, input_weights: Sequence[float], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Train only an ordinary network with SMALL_WIDTH hidden units, or one per output."""
    parameters, scales = np.zeros(model.dim), np.zeros(model.dim)
    units = slice(max(SMALL_WIDTH, model.output_count))
    weights = model.split_layers(parameters)[0][0][:, units]
    weights[:] = rng.normal(0, len(weights) ** -0.5, weights.shape)
    (input_scales, bias_scales), (output_scales, output_bias_scales) = model.split_layers(scales)
    input_scales[:, units] = bias_scales[units] = output_scales[units] = output_bias_scales[:] = 1
    return parameters, scales


def has_high_gain(model: PolicyModel | None, parameters: np.ndarray) -> bool:
    """Return whether `parameters` descend from those of `restrict_to_linear`."""
    if not (isinstance(model, NetworkModel) and has_linear_units(model)):
        return False
    gains = model.split_layers(parameters)[1][0].diagonal()
    return bool((gains > EXACT_LINEAR_GAIN / 2).all())


def compute_refinement_scales(model: NetworkModel) -> Floats:
    """Return noise scales that offset the high gain of the linear units."""
    scales, units = np.ones(model.dim), slice(model.output_count)
    weights, biases = model.split_layers(scales)[0]
    weights[:, units] = biases[units] = LINEAR_GAIN / EXACT_LINEAR_GAIN
    return scales


def _connect_linear_units(model: NetworkModel, gain: float) -> Floats:
    parameters = np.zeros(model.dim)
    model.split_layers(parameters)[1][0][: model.output_count] = gain * np.eye(model.output_count)
    return parameters
