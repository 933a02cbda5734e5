"""A smooth map from all of ℝᵈ onto a `SearchSpace`, so that algorithms can ignore constraints.

A continuous coordinate is unchanged in the interior, follows a parabola within `margin` of a bound,
and is reflected beyond it. An optimum on a bound thus becomes an ordinary quadratic optimum.
An integer coordinate is rounded and clipped.
"""

import math

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable, kernel
from mpi_es.strategies.space import SearchSpace

MARGIN_FRACTION = 0.05  # a fraction of the distance between the bounds
# At a parabola's vertex, both members of a mirrored pair are equal and give no gradient.
MIN_VERTEX_DISTANCE = 1e-6  # in margins


class BoxTransform:
    def __init__(self, space: SearchSpace, sigma: Floats | float) -> None:
        margins = np.minimum(MARGIN_FRACTION * space.get_widths(), sigma)
        self.limits = np.stack((space.low, space.high, margins, space.is_integer), axis=1)

    def decode(self, points: Floats) -> Floats:
        """Map the rows of `points` to feasible points, in place."""
        _decode_rows(points, self.limits)
        return points

    def encode(self, point: Floats) -> Floats:
        """Return a preimage of a feasible point."""
        low, high, margins, is_integer = self.limits.T
        encoded = point.copy()
        for bound, inward in ((low, 1), (high, -1)):
            depth = inward * (point - bound) / margins
            is_near = (depth < 1) & (is_integer == 0)
            distance = np.maximum(2 * np.sqrt(depth[is_near]), MIN_VERTEX_DISTANCE)
            encoded[is_near] = bound[is_near] + inward * margins[is_near] * (distance - 1)
        return encoded


@kernel
def _decode_rows(points: Floats, limits: Floats) -> None:
    for i in range(len(points)):
        for j in range(len(limits)):
            x, low, high, margin = points[i, j], limits[j, 0], limits[j, 1], limits[j, 2]
            if limits[j, 3]:
                points[i, j] = round_into_bounds(x, low, high)
            elif not low + margin <= x <= high - margin:
                x = reflect(x, low - margin, high + margin)
                if x < low + margin:
                    x = low + (x - (low - margin)) ** 2 / (4 * margin)
                elif x > high - margin:
                    x = high - (x - (high + margin)) ** 2 / (4 * margin)
                points[i, j] = _clip(x, low, high)


@jitable
def reflect(x: float, low: float, high: float) -> float:
    """Return `x` mirrored at `low` and `high` until it lies between them."""
    if low <= x <= high:
        return x
    if math.isfinite(high - low):
        x = low + (x - low) % (2 * (high - low))
    return 2 * low - x if x < low else min(x, 2 * high - x)


@jitable
def round_into_bounds(x: float, low: float, high: float) -> float:
    return _clip(np.rint(x), low, high) + 0.0  # the sum turns -0.0 into 0.0


@jitable
def _clip(x: float, low: float, high: float) -> float:
    return min(x, high) if x > low else low  # NaN, too, ends up within the bounds
