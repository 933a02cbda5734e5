"""One run's curve, and the median and percentiles of several."""

import math
from collections.abc import Iterable, Sequence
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
    finite_curves = [curve for curve in map(_remove_nonfinite_points, curves) if len(curve.x)]
    if not finite_curves:
        return None
    start = max(curve.x[0] for curve in finite_curves)  # no backward extrapolation
    grid = create_common_grid(finite_curves, start)
    values = [resample_curve(curve, grid) for curve in finite_curves]
    return Band(grid, *np.percentile(values, [percentile, 50, 100 - percentile], axis=0))


def create_common_grid(curves: Sequence[Curve], start: float = -math.inf) -> Floats:
    """Return the x values of `curves` from `start` on. A subsample keeps each curve's last one."""
    grid = np.unique(np.concatenate([curve.x for curve in curves]))
    grid = grid[grid >= start]
    if len(curves) > 1 and len(grid) > MAX_GRID_POINTS:
        sample = grid[np.linspace(0, len(grid) - 1, MAX_GRID_POINTS, dtype=int)]
        grid = np.union1d(sample, np.concatenate([curve.x[-1:] for curve in curves]))
    return grid[grid >= start].astype(float)


def resample_curve(curve: Curve, grid: Floats) -> Floats:
    """Interpolate `curve`, which is NaN before its start and its end point's value afterwards."""
    curve = _remove_nonfinite_points(curve)
    if not len(curve.x):
        return np.full(len(grid), np.nan)
    end = curve.get_end_point()
    return np.interp(grid, curve.x, curve.y, left=np.nan, right=end.y if end else None)


def _remove_nonfinite_points(curve: Curve) -> Curve:
    is_finite = np.isfinite(curve.y)
    return Curve(curve.x[is_finite], curve.y[is_finite], result=curve.result)
