"""The kernels of an augmented Lagrangian, whose coefficients adapt to each generation's spread.

With the excess g of a constraint, a member's fitness falls by λg + μg²/2, which is constant below
g = −λ/μ. The multiplier λ integrates the population's mean excess. The penalty factor μ keeps the
quadratic term's spread near that of the penalized fitness, so no coefficient depends on units.
"""

import math

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable, kernel

# The rows of `coefficients`, which has one column per constraint.
ROW_NAMES = (
    "multipliers",  # λ
    "factors",  # μ
    "means",  # of the last generation's excess
    "scales",  # the excess's standard deviation, averaged over generations
    "prices",  # the fitness's standard deviation over the excess's, which is λ's order of magnitude
    "offsets",  # added to every member's excess, in units of the scale
    "margins",  # also added to it
    "noise_deviations",  # of one policy's excess, over its episodes
)
MULTIPLIER, FACTOR, MEAN, SCALE, PRICE, OFFSET, MARGIN, NOISE = range(len(ROW_NAMES))

PENALTY_RATIO = 0.7  # μ × the excess's variance, over the penalized fitness's standard deviation
ADAPTATION_RATE = 0.2  # of the logarithms of μ, the scales and the prices
# Limits of μ's factor per generation: usually, and while the error exceeds LARGE_ERROR scales.
STEP_RANGE, LARGE_ERROR_STEP_RANGE, LARGE_ERROR = (0.63, 1.04), (1.1, 1.3), 1.5
MIN_NOISE_RESPONSE = 0.05  # μ × the noise, over λ; otherwise λ would freeze as a search converges
MULTIPLIER_RATE = 0.2
MAX_ERROR, MAX_RELATIVE_CHANGE = 3.0, 0.1  # λ's increase may reach either limit, in scales or in λ
MAX_DOMINANCE = 100.0  # of a penalty's slope over the price; more would delay the recovery


@kernel
def subtract_penalties(coefficients: Floats, fitness: Floats, excess: Floats) -> Floats:
    """Return the penalized fitness, which is NaN where `excess` (members, constraints) has NaN."""
    penalized = fitness.copy()
    for index in range(excess.shape[1]):
        multiplier, factor = coefficients[MULTIPLIER, index], coefficients[FACTOR, index]
        # The first generation only measures the scales, and has no factor yet.
        min_value = -multiplier / factor if factor else -math.inf
        for member in range(len(fitness)):
            value = excess[member, index] + _get_shift(coefficients, index)
            value = min_value if value < min_value else value
            penalized[member] -= value * (multiplier + 0.5 * factor * value)
    return penalized


@kernel
def adapt_coefficients(
    coefficients: Floats, fitness: Floats, penalized: Floats, excess: Floats
) -> None:
    """Adapt to the members whose `penalized` fitness is finite."""
    fitness_deviation = _compute_moments(fitness, penalized)[1]
    penalized_deviation = _compute_moments(penalized, penalized)[1]
    for index in range(excess.shape[1]):
        column = coefficients[:, index]
        mean, deviation = _compute_moments(excess[:, index], penalized)
        if not math.isfinite(mean):
            continue
        if column[FACTOR]:
            # Members that share their seeds do not show the noise that all of them have.
            total_deviation = math.hypot(deviation, (mean - column[MEAN]) / math.sqrt(2))
            column[SCALE] = _update_average(column[SCALE], total_deviation)
            column[PRICE] = _update_average(column[PRICE], fitness_deviation / deviation)
        else:
            column[SCALE] = _replace_invalid(deviation, _replace_invalid(abs(mean), 1.0))
            column[PRICE] = _replace_invalid(fitness_deviation, 1.0) / column[SCALE]
        column[MEAN] = mean
        error = mean + _get_shift(coefficients, index)
        factor = _compute_factor(column, error, penalized_deviation, excess.shape[1])
        column[FACTOR] = _replace_invalid(factor, column[FACTOR])

        multiplier, rate = column[MULTIPLIER], MULTIPLIER_RATE * column[FACTOR]
        max_change = max(rate * MAX_ERROR * column[SCALE], MAX_RELATIVE_CHANGE * multiplier)
        max_multiplier = max(MAX_DOMINANCE * column[PRICE], multiplier)
        column[MULTIPLIER] = min(max(multiplier + min(rate * error, max_change), 0), max_multiplier)


@jitable
def _compute_factor(column: Floats, error: float, deviation: float, constraint_count: int) -> float:
    """Return the next μ, given the penalized fitness's standard `deviation`."""
    scale, multiplier, factor = column[SCALE], column[MULTIPLIER], column[FACTOR]
    target = PENALTY_RATIO * _replace_invalid(deviation, column[PRICE] * scale) / scale / scale
    max_factor = MAX_DOMINANCE * column[PRICE] / max(scale, error)
    if not factor:
        return min(target, max_factor) / constraint_count
    if column[NOISE]:
        target = max(target, MIN_NOISE_RESPONSE * multiplier / max(column[NOISE], scale))
    # The search may have converged to the penalized optimum, which only a larger μ then moves.
    is_error_large = abs(error) > LARGE_ERROR * scale and multiplier + factor * error > 0
    min_step, max_step = LARGE_ERROR_STEP_RANGE if is_error_large else STEP_RANGE
    step = min(max((target / factor) ** ADAPTATION_RATE, min_step), max_step)
    return min(factor * step, max(max_factor, STEP_RANGE[0] * factor))


@jitable
def _get_shift(coefficients: Floats, index: int) -> float:
    return coefficients[OFFSET, index] * coefficients[SCALE, index] + coefficients[MARGIN, index]


@jitable
def _compute_moments(values: Floats, penalized: Floats) -> tuple[float, float]:
    """Return the mean and the standard deviation, by Welford's method. Equal values give 0."""
    count, mean, squares = 0, 0.0, 0.0
    for member in range(len(values)):
        if math.isfinite(penalized[member]):
            count, difference = count + 1, values[member] - mean
            mean += difference / count
            squares += difference * (values[member] - mean)
    return (mean, np.sqrt(squares / count)) if count else (math.nan, math.nan)


@jitable
def _update_average(average: float, value: float) -> float:
    """Update a geometric mean. Equal members give a `value` of 0 or infinity, which is ignored."""
    return _replace_invalid(average * (value / average) ** ADAPTATION_RATE, average)


@jitable
def _replace_invalid(value: float, default: float) -> float:
    return value if 0 < value < math.inf else default
