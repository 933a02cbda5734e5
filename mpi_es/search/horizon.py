"""The horizon: the number of steps after which a search's episodes are ended."""

import math

import numpy as np

from mpi_es.arrays import State, increment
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
    """A step limit of factor × (`horizon` + `horizon_growth` × age), at most `step_limit`.

    By default, the factor is 1 and the age is the search's. An adaptive horizon keeps its own
    factor and age, so that several searches can share it and have comparable fitnesses.
    """

    def __init__(self, config: Config, problem: Problem, is_adaptive: bool = False) -> None:
        self._initial, self._growth = config.horizon, config.horizon_growth
        self._task_step_limit, self.is_adaptive = problem.step_limit, is_adaptive
        self._has_truncated = False  # whether an episode of the last generation reached the horizon
        self.state: State = {"step_limit": np.array(problem.search_step_limit or NO_LIMIT)}
        if is_adaptive:
            self.state |= {"factor": np.ones(()), "age": np.zeros((), np.int64)}
            self.state["max_reward_rate"] = np.zeros(())

    @property
    def step_limit(self) -> int:
        """The longest horizon, in a task that has no step limit of its own."""
        return int(self.state["step_limit"])

    def get_length(self, search_age: int = 0) -> int:
        if not self._initial:
            return self.step_limit
        age, factor = int(self.state.get("age", search_age)), float(self.state.get("factor", 1))
        return int(min(factor * (self._initial + self._growth * age), self.step_limit))

    def extend_step_limit(self, evaluation_records: Records) -> bool:
        """Raise `step_limit` if an evaluation episode ended after it. Return whether it rose."""
        has_ended = evaluation_records["status"] == Status.COMPLETED
        longest = evaluation_records["steps"].max(initial=0, where=has_ended)
        if longest <= self.step_limit:
            return False
        self.state["step_limit"][()] = 2 * longest
        return True

    def adapt(self, records: Records, is_flat: bool, advances_age: bool) -> bool:
        """Update an adaptive horizon. Return whether it jumped, which rescales the fitness."""
        horizon, lengths = self.get_length(), records["steps"]
        can_grow = self._growth > 0 and horizon < (self._task_step_limit or self.step_limit)
        self._has_truncated = can_grow and bool(lengths.max() >= horizon)
        increment(self.state["age"], self._has_truncated and advances_age)
        reward_rate = estimate_mean(records["return"]).mean / horizon
        self.state["max_reward_rate"][()] = np.fmax(self.state["max_reward_rate"], reward_rate)
        if is_flat:  # the first reward may come after the horizon
            self.state["factor"] *= FLAT_GROWTH if self._has_truncated else 1
            return False
        length_quantile = np.quantile(lengths, EARLY_END_FRACTION)
        ends_early = length_quantile < horizon < HORIZON_PER_LENGTH * length_quantile
        # Without the jump, the search exploits gaits that terminate just after the horizon.
        if has_jumped := bool(can_grow and ends_early and records["return"].mean() > 0):
            self.state["factor"] *= HORIZON_PER_LENGTH * length_quantile / horizon
        return has_jumped

    def grow_after_stagnation(self, best_score: float) -> None:
        """Grow an adaptive horizon, unless whole episodes earn more per step than short ones."""
        full_episode_rate = best_score / (self._task_step_limit or math.inf)
        is_sustained = 0 < SUSTAINED_RATE_RATIO * self.state["max_reward_rate"] < full_episode_rate
        self.state["factor"] *= STAGNATION_GROWTH if self._has_truncated and not is_sustained else 1
