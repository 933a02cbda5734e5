"""SGD, Adam and ClipUp: from a gradient estimate to a step of the mean."""

import math
from collections.abc import Callable

import numpy as np

from mpi_es.arrays import Floats, State, increment
from mpi_es.errors import UserError
from mpi_es.formats import round_significant
from mpi_es.jit import kernel
from mpi_es.strategies.settings import StrategySettings, Values

ADAM_SQUARES_DECAY = 0.999
ADAM_EPSILON = 1e-8


def get_defaults(
    dim: int, overrides: Values, optimizer: str, sigma: float, sgd_rate: float
) -> Values:
    """Return the optimizer's default settings.

    Adam's and ClipUp's steps do not depend on the gradient's norm, so `sigma` sets their scale.
    """
    optimizer = overrides.get("optimizer", optimizer)
    max_speed = overrides.get("max_speed") or sigma * math.sqrt(dim) / 8
    rates = {"sgd": sgd_rate, "adam": 0.3 * sigma, "clipup": max_speed / 2}
    rate = overrides.get("learning_rate", round_significant(rates[optimizer], 4))
    return {
        "optimizer": optimizer,
        "learning_rate": rate,
        "momentum": 0.0 if optimizer == "sgd" else 0.9,
        "max_speed": 2 * rate if optimizer == "clipup" else 0.0,
        "weight_decay": 0.0,
    }


def check_settings(settings: StrategySettings) -> None:
    if settings.learning_rate * settings.weight_decay >= 1:
        raise UserError(
            f"weight_decay {settings.weight_decay:g} would zero the mean at every step. "
            f"Keep it below 1 / learning_rate, {1 / settings.learning_rate:g}."
        )


def create_state(
    dim: int, settings: StrategySettings, allocate: Callable[[int], np.ndarray] = np.zeros
) -> State:
    if settings.optimizer == "adam":
        return {
            "gradient_average": allocate(dim),
            "gradient_squares": allocate(dim),
            "adam_steps": np.zeros((), np.int64),
        }
    return {"velocity": allocate(dim)}


def count_state_vectors(optimizer: str, momentum: float) -> int:
    """Return the number of vectors that the optimizer needs from one step to the next."""
    return 2 if optimizer == "adam" else int(momentum > 0)


def apply_gradient(state: State, settings: StrategySettings, gradient: Floats) -> None:
    """Move the mean along `gradient`."""
    if settings.optimizer == "clipup":
        gradient = gradient / (_compute_norm(gradient) or 1.0)
    count_step(state)
    step = compute_step(state, settings, gradient)
    if settings.max_speed and (speed := _compute_norm(step)) > settings.max_speed:
        step *= settings.max_speed / speed  # in place: the stored velocity is clipped too
    apply_step(state["mean"], settings, step)


def count_step(state: State) -> None:
    if "adam_steps" in state:
        increment(state["adam_steps"], 1)


def compute_step(state: State, settings: StrategySettings, gradient: np.ndarray) -> np.ndarray:
    """Return the unclipped step. Coordinates are independent, so `state` may hold slices."""
    rate, momentum = settings.learning_rate, settings.momentum
    if settings.optimizer == "adam":
        average, squares = state["gradient_average"], state["gradient_squares"]
        steps = int(state["adam_steps"])
        return _compute_adam_step(average, squares, gradient, float(rate), float(momentum), steps)
    if "velocity" not in state:  # a low-rank search stores none without momentum
        return rate * gradient
    velocity = state["velocity"]
    velocity *= momentum
    velocity += rate * gradient
    return velocity


def apply_step(mean: np.ndarray, settings: StrategySettings, step: np.ndarray) -> None:
    if settings.weight_decay:
        mean *= 1 - settings.learning_rate * settings.weight_decay
    mean += step


@kernel
def _compute_adam_step(
    average: Floats, squares: Floats, gradient: Floats, rate: float, momentum: float, steps: int
) -> Floats:
    step = np.empty(len(gradient))
    gain = rate / (1 - momentum**steps)
    bias_correction = 1 / (1 - ADAM_SQUARES_DECAY**steps)
    for i in range(len(step)):
        average[i] += (1 - momentum) * (gradient[i] - average[i])
        squares[i] += (1 - ADAM_SQUARES_DECAY) * (gradient[i] * gradient[i] - squares[i])
        step[i] = gain * average[i] / (math.sqrt(bias_correction * squares[i]) + ADAM_EPSILON)
    return step


def _compute_norm(vector: Floats) -> float:
    return math.sqrt(vector @ vector)
