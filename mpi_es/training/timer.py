"""Splits a run's time into phases."""

import time
from collections.abc import Mapping


class PhaseTimer:
    def __init__(
        self,
        rollout_seconds: Mapping[str, float],
        launch_time: float,
        rank_count: int,
        previous: Mapping[str, float],
    ) -> None:
        """`rollout_seconds` is the executor's live totals; `previous` those of earlier launches."""
        self._rollout_seconds, self._launch_time = rollout_seconds, launch_time
        self._rank_count, self._previous = rank_count, previous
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
