"""The control channel of a job with several ranks: a star topology around rank 0.

A rank that fails tells rank 0, which announces the first failure to all. Every rank then raises
that error, and the rank where it occurred prints it. MPI_Abort is only for unresponsive ranks.
"""

import math
import socket
import time
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

from mpi_es.distributed.abort import abort_job
from mpi_es.distributed.control import CHECKPOINT_TIMEOUT_SECONDS, ControlChannel, Topic
from mpi_es.distributed.failure import Failure, create_failure
from mpi_es.errors import suppress_error_report

RESPONSE_TIMEOUT_SECONDS = 5.0  # a rank polls every 2 s or less, unless it is in native code
FLUSH_TIMEOUT_SECONDS = 1.0


class MpiControlChannel(ControlChannel):
    def __init__(self, comm: MPI.Intracomm) -> None:
        super().__init__()
        self._comm, self.rank, self._status = comm.Dup(), comm.rank, MPI.Status()
        self.host_names = self._comm.allgather(socket.gethostname())
        self._peers = range(1, comm.size) if self.rank == 0 else range(1)
        self._open_peers = set(self._peers)  # those that have not sent CLOSE
        self._pinged_peers: set[int] = set()
        self._send_requests: list[MPI.Request] = []
        self._has_sent_close = False
        self._local_failure: Failure | None = None
        self._announced_failure: Failure | None = None

    def poll(self) -> None:
        # This probes instead of posting a receive from any source, because MPICH can lose one of
        # two messages that match such a receive at once, from this node and from another.
        while self._comm.Iprobe(status=self._status):
            source = self._status.source
            self._handle_message(source, *self._comm.recv(source=source))
        while self._outbox and not self._has_sent_close:
            message = self._outbox.popleft()
            self._send_requests += [self._comm.isend(message, peer) for peer in self._peers]
            self._has_sent_close = message[0] is Topic.CLOSE

    def flush(self) -> None:
        self._poll_until(lambda: MPI.Request.Testall(self._send_requests), FLUSH_TIMEOUT_SECONDS)

    def report_failure(self, error: BaseException) -> None:
        if self._local_failure or self.has_failure:
            return
        self._local_failure = create_failure(error, self.rank, self.host_names)
        if self.rank == 0:
            self._accept_failure(self._local_failure)
        else:
            self._outbox.append((Topic.FAILURE, self._local_failure))
            self.flush()

    def raise_failure(self) -> None:
        self._poll_until(lambda: self.has_failure, math.inf)
        self._raise_announced_failure()

    def find_unresponsive_ranks(self) -> list[int]:
        self.send_ping()
        self._poll_until(lambda: not self._pinged_peers, RESPONSE_TIMEOUT_SECONDS)
        return self.get_unresponsive_ranks()

    def send_ping(self) -> None:
        self._pinged_peers = set(self._open_peers)
        self._outbox.append((Topic.PING, None))

    def get_unresponsive_ranks(self) -> list[int]:
        return sorted(self._pinged_peers)

    def close(self, error: BaseException | None) -> None:
        """Wait until every rank has left the job, with or without an `error`.

        CLOSE is the last message in each direction, and rank 0 sends it last. So no message is
        pending when the communicator is freed, and every rank knows whether the job failed.
        """
        if error is not None:
            self.report_failure(error)
        if self.rank:
            self._outbox.append((Topic.CLOSE, None))
        self._poll_until(lambda: not self._open_peers or self._get_failure() is not None, math.inf)
        if failure := self._get_failure():
            self._wait_for_peers_or_abort(failure)
        if self.rank == 0:
            self._outbox.append((Topic.CLOSE, None))
            self.poll()
        MPI.Request.Waitall(self._send_requests)
        self._comm.Free()
        if error is None:
            self._raise_announced_failure()
        else:
            self._suppress_duplicate_report(error)

    def _handle_message(self, source: int, topic: Topic, value: Any) -> None:
        match topic:
            case Topic.STOP:
                self.request_stop(value)
            case Topic.FAILURE:
                self._accept_failure(value)
            case Topic.POSTPONE_EXIT:
                self.earliest_exit_time = time.monotonic() + value
            case Topic.SLOW_EPISODE:
                self.on_slow_episode(value)
            case Topic.PING:
                self._outbox.append((Topic.PONG, None))
            case Topic.PONG:
                self._pinged_peers.discard(source)
            case Topic.CLOSE:
                self._open_peers.remove(source)
                self._pinged_peers.discard(source)

    def _accept_failure(self, failure: Failure) -> None:
        if not self.has_failure:
            self._announced_failure, self.has_failure = failure, True
            if self.rank == 0:
                self.postpone_forced_exit(CHECKPOINT_TIMEOUT_SECONDS)
                self._outbox.append((Topic.FAILURE, failure))
                self.flush()

    def _raise_announced_failure(self) -> None:
        if self._announced_failure:
            error = self._announced_failure.create_error()
            self._suppress_duplicate_report(error)
            raise error

    def _get_failure(self) -> Failure | None:
        return self._announced_failure or self._local_failure

    def _suppress_duplicate_report(self, error: BaseException) -> None:
        if self._announced_failure and self._announced_failure.rank != self.rank:
            suppress_error_report(error)

    def _wait_for_peers_or_abort(self, failure: Failure) -> None:
        # Timeouts grow with the rank, so that one rank reports even if rank 0 is unresponsive.
        timeout = RESPONSE_TIMEOUT_SECONDS * (1 + (self.rank > 0) + math.log2(1 + self.rank) / 8)
        while not self._poll_until(lambda: not self._open_peers, timeout):
            if self.rank == 0 or time.monotonic() > self.earliest_exit_time:
                self._abort(self._announced_failure or failure)

    def _abort(self, failure: Failure) -> None:
        # An abort can take seconds to reach the other ranks, which must not report meanwhile.
        message = Topic.POSTPONE_EXIT, RESPONSE_TIMEOUT_SECONDS
        self._send_requests += [self._comm.isend(message, rank) for rank in range(self._comm.size)]
        self.flush()
        abort_job(failure.report)

    def _poll_until(self, condition: Callable[[], bool], timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        self.poll()
        while not (is_met := condition()) and time.monotonic() < deadline:
            time.sleep(0.002)
            self.poll()
        return is_met
