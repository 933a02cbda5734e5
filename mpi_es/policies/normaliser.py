"""Running observation statistics that do not depend on which rank ran which episode.

A floating-point sum depends on its order, so episodes are accumulated as fixed-point integers.
"""

import math
from collections.abc import Sequence

import numpy as np

from mpi_es.arrays import Floats, Ints, State
from mpi_es.jit import jitable, kernel
from mpi_es.policies.input_sample import HEADER_SIZE, add_products, count_products, update_sample

CLIP = 10.0  # standard deviations; bounds an input that was nearly constant and then changes
# Six limbs of 36 bits span 2**-108 to 2**108, and an int64 holds the sum of 2**27 episodes.
LIMB_UNITS = (2.0**72, 2.0**36, 1.0, 2.0**-36, 2.0**-72, 2.0**-108)
LIMB_COUNT = len(LIMB_UNITS)
MAX_DEVIATION = 2.0**45  # a value further from the mean is an outlier, as is NaN
# Below ABSOLUTE_NOISE + RELATIVE_NOISE × |mean|, a standard deviation is float64 rounding error.
ABSOLUTE_NOISE, RELATIVE_NOISE = 1e-13, 1e-11
CANCELLATION_RATIO = 1e-10  # a smaller fraction of a sum of squares is rounding error


def create_sums(size: int) -> Floats:
    """Return an episode's zeroed Σ(x − mean), Σ(x − mean)², outlier counts and input sample."""
    return np.zeros(4 * size + HEADER_SIZE)


def count_moments(size: int, has_products: bool) -> int:
    """Return the length of `moments`: step count, sums' limbs, outlier counts and products."""
    return 1 + (2 * LIMB_COUNT + 1) * size + has_products * count_products(size) if size else 0


def create_moments(size: int, has_products: bool = False) -> Ints:
    return np.zeros(count_moments(size, has_products), np.int64)


@jitable
def normalise(
    observation: Floats,
    mean: Floats,
    scale: Floats,
    sums: Floats,
    out: np.ndarray,
    clip: float = CLIP,
) -> None:
    """Write the normalised `observation`, within ±`clip`, to `out`, and add it to `sums`."""
    size = np.uint64(len(observation))  # unsigned indices need no check for wraparound
    valid_count = np.uint64(0)
    for i in range(size):  # outliers are counted afterwards, so that this loop vectorises
        deviation = observation[i] - mean[i]
        value, is_valid = deviation * scale[i], abs(deviation) < MAX_DEVIATION
        deviation = deviation if is_valid else 0.0
        sums[i] += deviation
        sums[size + i] += deviation * deviation
        valid_count += np.uint64(is_valid)
        out[i] = min(max(0.0 if math.isnan(value) else value, -clip), clip)
    if valid_count < size:
        for i in range(size):
            sums[size + size + i] += not abs(observation[i] - mean[i]) < MAX_DEVIATION
    update_sample(sums[3 * len(observation) :], out, CLIP)


normalise_kernel = kernel(normalise, allocates=False)


@jitable
def add_episode(moments: Ints, sums: Floats, step_count: int, episode_return: float) -> None:
    """Add one episode's `sums`, unless its return is not finite or `moments` is empty."""
    if len(moments) == 0 or not np.isfinite(episode_return):
        return
    size = (len(sums) - HEADER_SIZE) // 4
    moments[0] += step_count
    for i in range(2 * size):
        remainder = sums[i]
        for limb in range(LIMB_COUNT):
            quotient = np.int64(remainder / LIMB_UNITS[limb])
            moments[1 + LIMB_COUNT * i + limb] += quotient
            remainder -= quotient * LIMB_UNITS[limb]
    outlier_counts = moments[1 + 2 * LIMB_COUNT * size :]
    for i in range(size):
        outlier_counts[i] += np.int64(sums[2 * size + i])
    if len(outlier_counts) > size:
        add_products(outlier_counts[size:], sums[3 * size :])


add_episode_kernel = kernel(add_episode)


class Normaliser:
    """Maps an observation x to (x − mean) × scale, whose standard deviations equal `weights`.

    If `weights` is not empty, the inputs after its last entry have weight 0. `epsilon` is the
    machine epsilon of the type in which the environment stores each input. The inputs
    of each range in `scale_groups` share one scale, from their mean variance.
    """

    def __init__(
        self,
        size: int,
        weights: Sequence[float] = (),
        epsilon: Floats | float = 0.0,
        scale_groups: Sequence[slice] = (),
    ) -> None:
        self._scale_groups = scale_groups
        self._weights = np.pad(weights, (0, size - len(weights))) if weights else np.ones(size)
        self._relative_noise = np.maximum(np.full(size, RELATIVE_NOISE), 2 * epsilon)
        self.state: State = {
            "count": np.zeros((), np.int64),
            "mean": np.zeros(size),
            "squares": np.zeros(size),
            "scale": self._weights.copy(),
        }

    def update(self, moments: Ints) -> None:
        if len(moments) and moments[0]:
            state = self.state
            state["count"] += moments[0]
            arrays = state["mean"], state["squares"], state["scale"], self._relative_noise
            _merge_moments(moments, int(state["count"]), *arrays)
            self._share_scales()
            state["scale"] *= self._weights

    def _share_scales(self) -> None:
        """Give each scale group one scale, unless all of its inputs are constant."""
        for group in self._scale_groups:
            scales, squares = self.state["scale"][group], self.state["squares"][group]
            if variance := np.where(scales > 0, squares, 0).mean() / self.state["count"]:
                scales[:] = 1 / np.sqrt(variance)


@kernel
def _merge_moments(
    moments: Ints, count: int, mean: Floats, squares: Floats, scale: Floats, relative_noise: Floats
) -> None:
    size, step_count = len(mean), moments[0]
    for i in range(size):
        outlier_count = moments[1 + 2 * LIMB_COUNT * size + i]
        # An input's other values are reweighted for its outliers, so all inputs share one count.
        weight = step_count / max(step_count - outlier_count, 1)
        deviation_sum = weight * _read_sum(moments, i)
        square_sum = weight * _read_sum(moments, size + i)
        mean[i] += deviation_sum / count
        total = squares[i] + square_sum - deviation_sum * deviation_sum / count
        # The first sums are centred on 0, so an input far from 0 loses its variance to
        # cancellation. The next update is centred on the mean, and measures it accurately.
        squares[i] = total if total > CANCELLATION_RATIO * square_sum else 0.0
        deviation = np.sqrt(squares[i] / count)
        if deviation > ABSOLUTE_NOISE + relative_noise[i] * abs(mean[i]):
            scale[i] = 1 / deviation
        else:  # constant apart from rounding error, which must not be amplified, and outliers
            scale[i] = 1.0 if outlier_count else 0.0


@jitable
def _read_sum(moments: Ints, index: int) -> float:
    total = 0.0
    for limb in range(LIMB_COUNT):
        total += moments[1 + LIMB_COUNT * index + limb] * LIMB_UNITS[limb]
    return total
