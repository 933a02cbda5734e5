"""The map from an algorithm's internal coordinates z to the caller's: decode(offset + scales · z).

Changing the offset and scales moves and stretches any algorithm's distribution without touching
its state. That one mechanism gives every strategy a per-coordinate sigma, limits on its standard
deviations, and a recovery from infeasible regions.
"""

import numpy as np

from mpi_es.arrays import Floats, Ints, State
from mpi_es.jit import kernel
from mpi_es.strategies.box import BoxTransform
from mpi_es.strategies.corrections import compute_centerings, compute_reflections
from mpi_es.strategies.population import Population
from mpi_es.strategies.space import SearchSpace

MIN_INTEGER_DEVIATION = 0.17  # so that some members still round to a neighbouring integer
# Upper limits, as fractions of the width. Beyond them, reflected members are nearly uniform, and
# clipped integers concentrate on the bounds.
MAX_CONTINUOUS_FRACTION, MAX_INTEGER_FRACTION = 1 / 3, 0.2
MAX_RELAXATION_FACTOR = 1.2  # per generation, as the recovery scale returns to 1


class CoordinateFrame:
    """Maps internal points to the caller's. `state` is empty while the map is the identity."""

    def __init__(self, space: SearchSpace, sigma: Floats | float, scalar_sigma: float) -> None:
        self._space, self._initial_scales = space, sigma / scalar_sigma
        self._box = BoxTransform(space, sigma) if space.is_constrained else None
        self.state: State = {}
        if self._box:
            max_fractions = np.where(
                space.is_integer, MAX_INTEGER_FRACTION, MAX_CONTINUOUS_FRACTION
            )
            self._limits = np.stack(
                (
                    np.where(space.is_integer, MIN_INTEGER_DEVIATION, 0.0),
                    max_fractions * space.get_widths(),
                    np.where(space.is_integer, space.low, -np.inf),
                    np.where(space.is_integer, space.high, np.inf),
                ),
                axis=1,
            )

    def reset(self, point: Floats) -> Floats:
        """Reset the map, and return the internal coordinates of a feasible `point`."""
        self.state = {}
        if self._box or np.ndim(self._initial_scales):
            self.allocate()
        return (self._box.encode(point) if self._box else point) / self._initial_scales

    def allocate(self) -> None:
        self.state = self.state or {
            "frame/offset": np.zeros(self._space.dim),
            "frame/scales": np.full(self._space.dim, self._initial_scales),
            "frame/recovery_scale": np.ones(()),  # a temporary factor that `scales` includes
        }

    def apply_affine(self, points: Floats) -> Floats:
        if not self.state:
            return points
        return self.state["frame/offset"] + self.state["frame/scales"] * points

    def decode_point(self, point: Floats) -> Floats:
        """Return a new array with the caller's coordinates of an internal point."""
        point = self.apply_affine(point) if self.state else point.copy()
        return self._box.decode(point[None])[0] if self._box else point

    def decode_population(self, members: Population) -> Population:
        return DecodedPopulation(members, self.state, self._box) if self.state else members

    def scale_variances(self, variances: Floats | float) -> Floats | float:
        return variances * self.state["frame/scales"] ** 2 if self.state else variances

    def rescale(self, mean: Floats, factor: float, destination: Floats | None = None) -> None:
        """Scale the distribution around `mean`, and move it to `destination` (before decoding)."""
        self.allocate()
        destination = self.apply_affine(mean) if destination is None else destination
        self.state["frame/recovery_scale"] *= factor
        self.state["frame/scales"] *= factor
        self.state["frame/offset"][:] = destination - self.state["frame/scales"] * mean

    def get_recovery_scale(self) -> float:
        return float(self.state["frame/recovery_scale"]) if self.state else 1.0

    def relax_recovery_scale(self, mean: Floats) -> None:
        if abs((scale := self.get_recovery_scale()) - 1) > 1e-9:
            self.rescale(
                mean, min(max(1 / scale, 1 / MAX_RELAXATION_FACTOR), MAX_RELAXATION_FACTOR)
            )

    def compute_corrections(self, points: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """Return the reflections and integer centerings of internal `points`, as displacements."""
        assert self._box
        points, limits, scales = (
            self.apply_affine(points),
            self._box.limits,
            self.state["frame/scales"],
        )
        centerings = compute_centerings(points, self.apply_affine(mean), limits)
        return compute_reflections(points, limits) / scales, centerings / scales

    def constrain(self, mean: Floats, variances: Floats | float) -> None:
        """Keep each standard deviation within its limits, and integer means near their bounds."""
        offset, scales = self.state["frame/offset"], self.state["frame/scales"]
        deviations = np.sqrt(variances, out=np.empty(len(mean))) / self.get_recovery_scale()
        _constrain(np.asarray(mean, np.float64), deviations, self._limits, offset, scales)


class DecodedPopulation(Population):
    def __init__(self, members: Population, state: State, box: BoxTransform | None) -> None:
        super().__init__(len(members))
        self._members, self._box = members, box
        self._offset, self._scales = state["frame/offset"].copy(), state["frame/scales"].copy()

    def build(self, indices: Ints) -> Floats:
        points = self._members.build(indices) * self._scales
        points += self._offset
        return self._box.decode(points) if self._box else points


@kernel
def _constrain(
    mean: Floats, deviations: Floats, limits: Floats, offset: Floats, scales: Floats
) -> None:
    for j in range(len(mean)):
        position, scale = offset[j] + scales[j] * mean[j], scales[j]
        # A deviation below the mean's resolution cannot be scaled up.
        if deviations[j] > 1e-14 * abs(mean[j]):
            scale = min(max(scale, limits[j, 0] / deviations[j]), limits[j, 1] / deviations[j])
        # An integer's mean may pass a bound while the next integer inside stays as likely as at
        # the minimum deviation. A tighter clip would undo steps, which makes sigma diverge.
        slack = 0.5 * (scale * deviations[j] / MIN_INTEGER_DEVIATION - 1)
        clipped = min(max(position, limits[j, 2] - slack), limits[j, 3] + slack)
        if scale != scales[j] or clipped != position:
            scales[j], offset[j] = scale, clipped - scale * mean[j]
