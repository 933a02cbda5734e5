"""Notes about episodes that are far slower than the rest, and about unresponsive ranks."""

import math
from collections.abc import Callable

from mpi_es.distributed.control import ControlChannel, SlowEpisode

SLOWDOWN_FACTOR = 20  # relative to the mean duration of this rank's episodes
MIN_SLOW_SECONDS = 5.0
FIRST_EPISODE_SLOW_SECONDS = 60.0  # applies until an episode has finished
BACKOFF_FACTOR = 10  # a further note requires a duration this many times as long


class SlowEpisodeReporter:
    def __init__(self, control: ControlChannel, on_note: Callable[[str], None]) -> None:
        self._control, self._on_note = control, on_note
        self._episode_count, self._total_seconds = 0, 0.0
        self._reported_seconds = self._noted_seconds = self._pinged_seconds = 0.0

    def record_duration(self, episode_count: int, seconds: float) -> None:
        self._episode_count += episode_count
        self._total_seconds += seconds

    def check_call(self, episode_count: int, seconds: float, is_interrupted: bool) -> None:
        """Report a running call of `episode_count` episodes to rank 0 if it is slow."""
        min_seconds = 0.0 if is_interrupted else MIN_SLOW_SECONDS
        threshold = max(self._get_threshold(episode_count), min_seconds)
        if seconds > max(threshold, BACKOFF_FACTOR * self._reported_seconds):
            self._reported_seconds = seconds
            mean = self._total_seconds / self._episode_count if self._episode_count else math.nan
            self._control.report_slow_episode(SlowEpisode(self._control.rank, seconds, mean))

    def note_slow_episode(self, episode: SlowEpisode) -> None:
        """On rank 0, add a note for a slow episode that any MPI rank has reported."""
        if episode.elapsed_seconds > BACKOFF_FACTOR * self._noted_seconds:
            self._noted_seconds = episode.elapsed_seconds
            comparison = f"the mean is {episode.mean_seconds:.2g} s"
            if math.isnan(episode.mean_seconds):
                comparison = "none has finished there yet"
            self._on_note(
                f"an episode on rank {episode.rank} has been running on "
                f"{self._control.host_names[episode.rank]} for "
                f"{episode.elapsed_seconds:.0f} s; {comparison}. --episode-timeout sets a limit"
            )

    def check_wait(self, seconds: float) -> None:
        """On rank 0, after a long wait in a collective, note the ranks that ignore a ping."""
        threshold = max(self._get_threshold(1), MIN_SLOW_SECONDS)
        if self._control.rank or seconds < max(threshold, BACKOFF_FACTOR * self._pinged_seconds):
            return
        self._pinged_seconds = seconds
        if ranks := self._control.find_unresponsive_ranks():
            self._on_note(
                f"no response from {self._control.format_ranks(ranks)} after {seconds:.0f} s of "
                "waiting: a long call of native code, a stopped process or an unreachable host"
            )

    def _get_threshold(self, episode_count: int) -> float:
        if not self._episode_count:
            return FIRST_EPISODE_SLOW_SECONDS
        return SLOWDOWN_FACTOR * episode_count * self._total_seconds / self._episode_count
