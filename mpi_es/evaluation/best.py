"""The best evaluated policy so far, stored as named arrays."""

import math

import numpy as np

from mpi_es.arrays import Floats, Ints, State, copy_state, restore_state
from mpi_es.evaluation.metrics import name_estimates
from mpi_es.problems.metrics import MetricLayout
from mpi_es.problems.records import MAX_EPISODE_STEPS
from mpi_es.scores import Estimate, EvaluatedPolicy, MetricEstimate


class BestPolicy:
    """The best policy, with its returns on `reference_seeds`, which a resume must reproduce."""

    def __init__(self, arrays: State, reference_count: int, layout: MetricLayout) -> None:
        self.arrays, self._layout = arrays, layout
        self.state: State = {
            "score": np.array(np.nan),
            "variance": np.array(np.nan),
            "episode_count": np.zeros((), np.int64),
            "truncated_count": np.zeros((), np.int64),
            "truncation_limit": np.array(MAX_EPISODE_STEPS),
            "generation": np.zeros((), np.int64),
            "score_lower_bound": np.array(-np.inf),  # finite once the target is confirmed
            "reference_seeds": np.zeros(reference_count, np.int64),
            "reference_samples": np.full(reference_count, np.nan),
        }
        self._metrics = np.full((layout.size, len(MetricEstimate._fields)), np.nan)
        self._violation = np.zeros(())
        if layout.size:
            self.state |= {"metrics": self._metrics, "violation": self._violation}

    @property
    def score(self) -> float:
        return float(self.state["score"])

    @property
    def violation(self) -> float:
        return float(self._violation)

    def get_policy(self) -> EvaluatedPolicy:
        state = self.state
        estimate = Estimate(self.score, float(state["variance"]), int(state["episode_count"]))
        return EvaluatedPolicy(
            copy_state(self.arrays),
            int(state["generation"]),
            estimate,
            truncated_count=int(state["truncated_count"]),
            truncation_limit=int(state["truncation_limit"]),
            metrics=name_estimates(self._layout, self._metrics),
            violation=self.violation,
        )

    def replace(
        self, policy: EvaluatedPolicy, seeds: Ints, samples: Floats, lower_bound: float = -math.inf
    ) -> None:
        state, count = self.state, len(self.state["reference_seeds"])
        restore_state(self.arrays, policy.arrays)
        self.set_estimate(policy.estimate)
        state["generation"][()], state["score_lower_bound"][()] = policy.generation, lower_bound
        state["truncated_count"][()] = policy.truncated_count
        state["truncation_limit"][()] = policy.truncation_limit
        state["reference_seeds"][:], state["reference_samples"][:] = seeds[:count], samples[:count]
        self.set_violation(policy.violation)
        missing = MetricEstimate()
        self._metrics.flat[:] = [
            x for name in self._layout.names for x in policy.metrics.get(name, missing)
        ]

    def set_violation(self, violation: float) -> None:
        self._violation[()] = violation

    def set_estimate(self, estimate: Estimate) -> None:
        state = self.state
        state["score"][()], state["variance"][()], state["episode_count"][()] = estimate
