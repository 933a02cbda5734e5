"""A thread that ends a job which can no longer make progress, after a checkpoint.

The job has stalled if, for the stall timeout, a host is unreachable or every rank waits in MPI.
Neither can result from a long episode. A silent rank counts only if the user set --stall-timeout.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from mpi_es.distributed.abort import abort_job
from mpi_es.distributed.control import CHECKPOINT_TIMEOUT_SECONDS, ControlChannel
from mpi_es.distributed.heartbeat import HeartbeatLink
from mpi_es.threads import StoppableThread, call_with_timeout

DEFAULT_STALL_TIMEOUT_SECONDS = 300.0
MIN_STALL_TIMEOUT_SECONDS = 2.0  # several heartbeats
HEARTBEAT_INTERVAL_SECONDS = 0.5
CHILD_CHECKPOINT_TIMEOUT_SECONDS = 30.0  # for the checkpoints of a sweep's other groups
ORPHAN_EXIT_SECONDS = 10.0  # a rank that has lost its parent lets rank 0 end the job first
STALL_REASON = "stall"  # the first word of the run's stop reason


class StallMonitor:
    """Detects stalls during `watch_links`. A sweep's runs share the monitor of the whole job."""

    def __init__(self) -> None:
        self.timeout: float | None = None  # --stall-timeout
        self.wait_token: object | None = None  # identifies the MPI wait that this rank is in
        self.is_active = False
        self._unmonitored_ranks: Sequence[int] = ()
        self._handlers: list[Callable[[str], None]] = []

    def get_timeout(self) -> float:
        return max(self.timeout or DEFAULT_STALL_TIMEOUT_SECONDS, MIN_STALL_TIMEOUT_SECONDS)

    def get_notes(self) -> list[str]:
        if not self._unmonitored_ranks:
            return []
        return [
            f"--stall-timeout does not cover {self._control.format_ranks(self._unmonitored_ranks)}"
            f": no TCP connection to {self._control.host_names[0]} could be opened"
        ]

    @contextmanager
    def mark_waiting(self) -> Iterator[None]:
        """Mark this MPI rank as only waiting for other ranks, for the duration of the block."""
        self.wait_token = object()
        try:
            yield
        finally:
            self.wait_token = None

    @contextmanager
    def add_handler(self, handler: Callable[[str], None]) -> Iterator[None]:
        """Make a stall within the block call `handler(reason)` in a thread, before the exit."""
        self._handlers.append(handler)
        try:
            yield
        finally:
            self._handlers.remove(handler)

    @contextmanager
    def watch_links(
        self,
        control: ControlChannel,
        links: Sequence[HeartbeatLink],
        unmonitored_ranks: Sequence[int],
    ) -> Iterator[None]:
        self._control, self._links = control, links
        self._children = [link for link in links if link.peer_rank > control.rank]
        self._unmonitored_ranks = unmonitored_ranks
        with ExitStack() as stack:
            for link in links:
                stack.enter_context(closing(link))
            stack.enter_context(closing(StoppableThread("stall monitor", self._watch)))
            self.is_active = True
            try:
                yield
            finally:
                self.is_active = False

    def _watch(self, is_done: threading.Event) -> None:
        timeout, wait_token, wait_seconds = math.nan, None, 0.0
        check_time = time.monotonic()
        while not is_done.wait(HEARTBEAT_INTERVAL_SECONDS):
            # The time in which this thread could not run, as in a suspended job, does not count.
            previous_time, check_time = check_time, time.monotonic()
            elapsed = min(check_time - previous_time, 2 * HEARTBEAT_INTERVAL_SECONDS)
            if timeout != self.get_timeout():
                timeout = self.get_timeout()
                for link in self._links:
                    link.set_timeout(timeout)
            for link in self._links:
                link.receive_messages(elapsed)
            previous_token, wait_token = wait_token, self.wait_token
            wait_seconds = (
                wait_seconds + elapsed if wait_token and wait_token is previous_token else 0.0
            )
            # This rank and all of its descendants have been waiting for this long.
            subtree_seconds = min(
                [wait_seconds]
                + [x.peer_wait_seconds * self._is_responsive(x) for x in self._children]
            )
            for link in self._links:
                link.send_heartbeat(subtree_seconds)
            if reason := self._find_stall(subtree_seconds):
                self._end_job(reason)

    def _is_responsive(self, link: HeartbeatLink) -> bool:
        return link.silent_seconds <= self.get_timeout() / 2

    def _find_stall(self, subtree_wait_seconds: float) -> str | None:
        control, timeout = self._control, self.get_timeout()
        if reasons := [link.stall_reason for link in self._links if link.stall_reason]:
            return reasons[0]
        if any(x.silent_seconds > timeout and (x.is_closed or self.timeout) for x in self._links):
            ranks = [link.peer_rank for link in self._links if not self._is_responsive(link)]
            return (
                f"{STALL_REASON}: {control.format_ranks(ranks)} did not respond to "
                f"{control.format_ranks([control.rank])} for {timeout:g} s"
            )
        if control.rank == 0 and subtree_wait_seconds > timeout and not self._unmonitored_ranks:
            reason = f"{STALL_REASON}: every rank waited in MPI for {timeout:g} s"
            if ranks := control.get_unresponsive_ranks():
                return f"{reason}, and {control.format_ranks(ranks)} did not respond through it"
            return f"{reason}, on {', '.join(dict.fromkeys(control.host_names))}"
        return None

    def _end_job(self, reason: str) -> None:
        """Checkpoint, then notify the parent rank. A rank with no live parent aborts the job."""
        links = [x for x in self._links if self._is_responsive(x) and not x.is_closed]
        for link in links:
            link.announce_stall(reason)
        start_time = time.monotonic()
        deadline = start_time + CHECKPOINT_TIMEOUT_SECONDS
        for handler in list(self._handlers):
            # The handler runs in a thread, because the file system may be unreachable too.
            call_with_timeout(deadline - time.monotonic(), handler, reason)
        parents = [link for link in links if link not in self._children]
        for link in set(links) - set(parents):
            link.wait_until_closed(start_time + CHILD_CHECKPOINT_TIMEOUT_SECONDS)
        for link in parents:
            link.stop_sending()
            link.wait_until_closed(deadline)
            os._exit(1)  # the parent has ended the job, but the launcher has not reached this rank
        if rank := self._control.rank:
            # The delay grows with the rank, so that usually one rank reports.
            time.sleep(ORPHAN_EXIT_SECONDS * (1 + math.log2(rank) / 8))
        abort_job(f"error: {reason} (--stall-timeout).\n")
