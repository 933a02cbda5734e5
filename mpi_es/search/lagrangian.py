"""One search's augmented Lagrangian, which turns constraints into a penalty on the fitness."""

import math

import numpy as np

from mpi_es.arrays import Floats, State, increment
from mpi_es.problems.records import Records
from mpi_es.search.constraints import Constraints, count_verification_episodes
from mpi_es.strategies.penalties import ROW_NAMES, adapt_coefficients, subtract_penalties

MARGIN_STANDARD_ERRORS = 3.0  # of a full verification, which needs a margin of 2
NOISE_UPDATE_RATE = 0.25
# The variance of an offset's measurement has these terms: the members' share of one episode's
# variance, and a minimum. Between evaluations, an offset drifts by a variance and by a fraction.
MEMBER_NOISE, MIN_NOISE, MIN_DRIFT, RELATIVE_DRIFT = 0.25, 0.1, 0.001, 0.2


class AugmentedLagrangian:
    def __init__(self, constraints: Constraints) -> None:
        self._constraints, count = constraints, len(constraints)
        self._coefficients = np.zeros((len(ROW_NAMES), count))
        self.state: State = dict(zip(ROW_NAMES, self._coefficients, strict=True))
        self.state["offset_variances"] = np.ones(count)
        self.state["episode_count"] = np.zeros(())  # of the search, over all its restarts

    def reset(self) -> None:
        self._coefficients[:] = 0
        self.state["offset_variances"][:] = 1

    def penalize_fitness(self, fitness: Floats, records: Records) -> Floats:
        """A member with a missing metric gets NaN, unless all members lack one."""
        fitness = np.ascontiguousarray(fitness)
        excess = np.ascontiguousarray(self._constraints.compute_member_excess(records))
        penalized = subtract_penalties(self._coefficients, fitness, excess)
        self._generation = fitness, penalized, excess
        self._episode_count = len(records) * records.shape[2]
        return penalized if np.isfinite(penalized).any() else fitness

    def update(self) -> None:
        """Adapt to the generation that `penalize_fitness` was last given."""
        increment(self.state["episode_count"], self._episode_count)
        adapt_coefficients(self._coefficients, *self._generation)

    def penalize_samples(
        self, samples: Floats, records: Records, other: "AugmentedLagrangian | None"
    ) -> Floats:
        """Return a policy's returns, less twice what it gains by violating constraints.

        A young or a feasible search underestimates that, so the multipliers of `other` also count.
        """
        excess, samples = self._constraints.compute_samples(records), samples.copy()
        multipliers = np.maximum(self.state["multipliers"], (other or self).state["multipliers"])
        with np.errstate(all="ignore"):
            penalties = 2 * excess @ (multipliers * (excess.sum(axis=0) > 0))
        samples[~np.isnan(samples)] -= np.where(np.isfinite(penalties), penalties, np.inf)
        return samples

    def calibrate(self, records: Records) -> None:
        """Adapt to an evaluation of the distribution mean, which is what must be feasible.

        The members' excess differs from the mean's through their perturbations, shorter episodes
        and approximate physics. A Kalman filter estimates that offset, in units of the excess's
        scale, since that shrinks as a search converges.
        """
        state, (excess, deviation) = self.state, self._constraints.estimate_excess(records)
        scales, offsets, noise = state["scales"], state["offsets"], state["noise_deviations"]
        if not (scales.all() and np.isfinite(excess + deviation).all()):
            return
        noise += NOISE_UPDATE_RATE * (deviation - noise)
        episode_count = count_verification_episodes(float(state["episode_count"]))
        state["margins"][:] = MARGIN_STANDARD_ERRORS * noise / math.sqrt(episode_count)
        noise_variances = (noise / scales) ** 2 * (1 / records.shape[1] + MEMBER_NOISE) + MIN_NOISE
        variances = state["offset_variances"] + MIN_DRIFT + (RELATIVE_DRIFT * offsets) ** 2
        gains = variances / (variances + noise_variances)
        offsets += gains * ((excess - state["means"]) / scales - offsets)
        state["offset_variances"][:] = (1 - gains) * variances
