"""Asynchronous messages between rank 0 and the other ranks, outside the collectives.

This class serves a single process; `MpiControlChannel` adds the transport and failure handling.
"""

import math
import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

CHECKPOINT_TIMEOUT_SECONDS = 600.0  # the other ranks wait this long for a final checkpoint


class Topic(Enum):
    STOP = auto()
    FAILURE = auto()
    POSTPONE_EXIT = auto()
    SLOW_EPISODE = auto()
    PING = auto()
    PONG = auto()
    CLOSE = auto()


class SlowEpisode(NamedTuple):
    rank: int
    elapsed_seconds: float
    mean_seconds: float  # the mean of the rank's finished episodes; NaN if there are none


class ControlChannel:
    """A message queue. Any thread may add to it; only `poll`, on the job's thread, calls MPI."""

    rank = 0

    def __init__(self) -> None:
        self.host_names = [socket.gethostname()]  # by rank
        self.stop_signal: str | None = None  # the name of the first signal, from any rank
        self.stop_signal_time = math.inf
        self.earliest_exit_time = -math.inf  # no rank forces an exit before this monotonic time
        self.has_failure = False  # whether rank 0 has announced a rank's error
        self.on_slow_episode: Callable[[SlowEpisode], None] = lambda episode: None
        self.on_long_wait: Callable[[float], None] = lambda seconds: None  # in a collective
        self._outbox: deque[tuple[Topic, Any]] = deque()

    def request_stop(self, signal_name: str) -> None:
        if self.stop_signal is None:
            self.stop_signal_time, self.stop_signal = time.monotonic(), signal_name
            self._outbox.append((Topic.STOP, signal_name))

    def postpone_forced_exit(self, seconds: float) -> None:
        """Set `earliest_exit_time` on every rank. Only rank 0 calls this."""
        self.earliest_exit_time = time.monotonic() + seconds
        self._outbox.append((Topic.POSTPONE_EXIT, seconds))
        self.flush()

    def report_slow_episode(self, episode: SlowEpisode) -> None:
        if self.rank == 0:
            self.on_slow_episode(episode)
        else:
            self._outbox.append((Topic.SLOW_EPISODE, episode))

    def poll(self) -> None:
        """Send the queued messages and handle the received ones, without blocking."""

    def flush(self) -> None:
        """Poll until the queued messages are sent. Call this before a long gap in polling."""

    def report_failure(self, error: BaseException) -> None:
        """Tell the other ranks that this rank is leaving the job because of `error`."""

    def raise_failure(self) -> None:
        """Wait until rank 0 has announced a rank's error, and raise a copy of it."""

    def find_unresponsive_ranks(self) -> list[int]:
        """Return the ranks that do not answer a ping. Only rank 0 calls this."""
        return []

    def get_unresponsive_ranks(self) -> list[int]:
        """Return the ranks that have not answered the last ping. Any thread may call this."""
        return []

    def format_ranks(self, ranks: Sequence[int]) -> str:
        """Format MPI ranks by host, as in "rank 2 on n1 and ranks 3, 4 on n2"."""
        ranks_by_host: dict[str, list[str]] = {}
        for rank in ranks:
            ranks_by_host.setdefault(self.host_names[rank], []).append(str(rank))
        return " and ".join(
            f"rank{'s' * (len(names) > 1)} {', '.join(names)} on {host}"
            for host, names in ranks_by_host.items()
        )
