"""The horizon: the number of steps after which a search's episodes are ended."""

import numpy as np

from mpi_es.arrays import State
from mpi_es.config.schema import Config
from mpi_es.problems.backends.base import NO_LIMIT
from mpi_es.problems.base import Problem
from mpi_es.problems.records import Records, Status
from mpi_es.scores import estimate_mean

# If this fraction of the episodes ends early, the horizon becomes a multiple of their length.
EARLY_END_FRACTION, HORIZON_PER_LENGTH = 0.8, 3.0
FLAT_GROWTH, STAGNATION_GROWTH = 1.2, 1.5
SUSTAINED_RATE_RATIO = 1.1  # the reward per step of whole episodes over that within the horizon


class Horizon:
    """A step limit of factor × (`horizon` + `horizon_growth` × age), at most `step_limit`."""

    def __init__(self, config: Config, problem: Problem) -> None:
        self._initial, self._growth = config.horizon, config.horizon_growth
        self._task_step_limit = problem.step_limit
        self.state: State = {
            "step_limit": np.array(problem.search_step_limit or NO_LIMIT),
            "factor": np.ones(()),
            "max_reward_rate": np.zeros(()),  # of a generation, per step of the horizon
        }

    @property
    def step_limit(self) -> int:
        """The longest horizon, in a task that has no step limit of its own."""
        return int(self.state["step_limit"])

    def get_length(self, age: int) -> int:
        if not self._initial:
            return self.step_limit
        length = float(self.state["factor"]) * (self._initial + self._growth * age)
        return int(min(length, self.step_limit))

    def extend_step_limit(self, evaluation_records: Records) -> bool:
        """Raise `step_limit` if an evaluation episode ended after it. Return whether it rose."""
        has_ended = evaluation_records["status"] == Status.COMPLETED
        longest = evaluation_records["steps"].max(initial=0, where=has_ended)
        if longest <= self.step_limit:
            return False
        self.state["step_limit"][()] = 2 * longest
        return True

    def adapt(self, horizon: int, records: Records, is_flat: bool) -> bool:
        """Adapt to a generation's episodes. Return whether the horizon jumped."""
        lengths = records["steps"]
        if not self._can_grow(horizon):
            return False
        reward_rate = estimate_mean(records["return"]).mean / horizon
        self.state["max_reward_rate"][()] = np.fmax(self.state["max_reward_rate"], reward_rate)
        if is_flat:  # the first reward may come after the horizon
            self.state["factor"] *= FLAT_GROWTH if lengths.max() >= horizon else 1
            return False
        length_quantile = np.quantile(lengths, EARLY_END_FRACTION)
        ends_early = length_quantile < horizon < HORIZON_PER_LENGTH * length_quantile
        # Without the jump, the search exploits gaits that terminate just after the horizon.
        if has_jumped := bool(ends_early and reward_rate > 0):
            self.state["factor"] *= HORIZON_PER_LENGTH * length_quantile / horizon
        return has_jumped

    def relax(self, age: int, score: float, episode_length: float) -> bool:
        """Grow, unless whole episodes earn more per step than short ones. Return whether it did."""
        horizon = self.get_length(age)
        short_rate = SUSTAINED_RATE_RATIO * self.state["max_reward_rate"]
        if (
            horizon >= episode_length
            or not self._can_grow(horizon)
            or 0 < short_rate < score / episode_length
        ):
            return False
        self.state["factor"] *= STAGNATION_GROWTH
        return True

    def _can_grow(self, horizon: int) -> bool:
        return self._growth > 0 and horizon < (self._task_step_limit or self.step_limit)
