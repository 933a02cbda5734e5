"""One run's curve, and the median and percentiles of several."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mpi_es.arrays import Floats

MAX_GRID_POINTS = 600


class Point(NamedTuple):
    x: float
    y: float
    standard_error: float = math.nan


class Curve(NamedTuple):
    x: Floats
    y: Floats
    standard_errors: Floats | None = None
    result: Point | None = None  # the run's reported value, if that is not the last y

    def get_end_point(self) -> Point | None:
        if self.result:
            return self.result if math.isfinite(self.result.y) else None
        finite = np.flatnonzero(np.isfinite(self.y))
        return Point(self.x[finite[-1]], self.y[finite[-1]]) if len(finite) else None


class Band(NamedTuple):
    x: Floats
    low: Floats
    median: Floats
    high: Floats


def compute_band(curves: Iterable[Curve], percentile: float) -> Band | None:
    """Return the median of `curves`, and the percentiles `percentile` and 100 − `percentile`.

    A run that has ended keeps its end point's value. Dropping it would bias the median, because
    the first runs to end are often the best: they reached the target.
    """
    finite_curves = [
        curve._replace(x=curve.x[is_finite], y=curve.y[is_finite])
        for curve in curves
        if (is_finite := np.isfinite(curve.y)).any()
    ]
    if not finite_curves:
        return None
    grid = np.unique(np.concatenate([curve.x for curve in finite_curves]))
    grid = grid[grid >= max(curve.x[0] for curve in finite_curves)]  # no backward extrapolation
    if len(finite_curves) > 1 and len(grid) > MAX_GRID_POINTS:
        sample = grid[np.linspace(0, len(grid) - 1, MAX_GRID_POINTS, dtype=int)]
        grid = np.union1d(sample, [curve.x[-1] for curve in finite_curves])
    values = [
        np.interp(grid, curve.x, curve.y, right=end.y if (end := curve.get_end_point()) else None)
        for curve in finite_curves
    ]
    return Band(grid, *np.percentile(values, [percentile, 50, 100 - percentile], axis=0))
