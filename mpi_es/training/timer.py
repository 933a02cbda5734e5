"""Splits a run's time into phases, and totals it over the launches."""

import time
from collections.abc import Mapping
from typing import Any

from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.round_model import NODE_SIZE, JobLayout
from mpi_es.distributed.scaling_model import ScalingModel
from mpi_es.storage.scaling import MODELED_RANK_COUNTS, Scaling, read_scaling


def create_scaling_model(communicator: Communicator) -> ScalingModel:
    """A job on several nodes shows the cluster's node size; a job on one gives a lower bound."""
    local_size = len(communicator.node_ranks)
    node_size = local_size if communicator.node_count > 1 else max(local_size, NODE_SIZE)
    return ScalingModel([JobLayout(x, node_size) for x in MODELED_RANK_COUNTS], local_size)


class PhaseTimer:
    def __init__(
        self,
        rollout_seconds: Mapping[str, float],
        launch_time: float,
        rank_count: int,
        previous: Mapping[str, Any],
        scaling_model: ScalingModel | None,
    ) -> None:
        """`rollout_seconds` is the executor's live totals; `previous` those of earlier launches."""
        self._rollout_seconds, self._launch_time = rollout_seconds, launch_time
        self._rank_count, self._previous = rank_count, previous
        self.scaling_model = scaling_model  # on rank 0
        self._search_seconds = previous.get("seconds", 0.0)
        self.start_generation()

    def start_generation(self) -> None:
        self._start_time, self._start_seconds = time.monotonic(), dict(self._rollout_seconds)

    def end_generation(self) -> dict[str, float]:
        """The seconds of each phase since `start_generation`."""
        elapsed = time.monotonic() - self._start_time
        phases = {name: x - self._start_seconds[name] for name, x in self._rollout_seconds.items()}
        self._search_seconds += elapsed - phases["evaluating"] - phases.pop("evaluation_waiting")
        phases["updating"] = elapsed - sum(phases.values())
        self.start_generation()
        return phases

    def get_totals(self) -> dict[str, float]:
        elapsed = time.monotonic() - self._launch_time
        return {
            "seconds": self._search_seconds,
            "wall_seconds": self._previous.get("wall_seconds", 0.0) + elapsed,
            "core_seconds": self._previous.get("core_seconds", 0.0) + elapsed * self._rank_count,
        }

    def get_scaling(self) -> Scaling | None:
        """Return None if the model has missed an earlier launch."""
        zero = Scaling(0.0, 0.0, [0.0] * len(MODELED_RANK_COUNTS))
        previous, model = (
            read_scaling(self._previous) if self._previous else zero,
            self.scaling_model,
        )
        if not (previous and model):
            return None
        # A benchmark can add layouts, which follow the stored ones.
        seconds = zip(previous.modeled_seconds, model.get_seconds(), strict=False)
        return Scaling(
            previous.episode_core_seconds + model.busy_seconds * self._rank_count,
            previous.training_core_seconds + model.measured_seconds * self._rank_count,
            [earlier + current for earlier, current in seconds],
        )
