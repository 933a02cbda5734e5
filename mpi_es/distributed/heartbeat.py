"""TCP connections beside MPI: from each rank to its node's first rank, and from those to rank 0.

A rank in a long native call is as silent as a host that is cut off, and MPI cannot tell them apart.
A TCP connection can, because the peer's kernel answers keepalive probes without the process.
"""

import math
import secrets
import select
import socket
import struct
import time
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mpi_es.distributed.communicator import Communicator

CONNECT_TIMEOUT_SECONDS = 10.0
HANDSHAKE = struct.Struct("!16sI")  # the listener's token, and the rank that connects
LOOPBACK_ADDRESS = "127.0.0.1"
MAX_KEEPALIVE_INTERVAL_SECONDS = 10


class HeartbeatLink:
    """One end of a connection. A message is a line with a type and a value."""

    def __init__(self, connection: socket.socket, peer_rank: int, is_remote: bool) -> None:
        self.peer_rank, self.is_remote = peer_rank, is_remote
        self.silent_seconds = 0.0  # since the peer's last heartbeat
        self.peer_wait_seconds = 0.0  # the value of that heartbeat
        self.stall_reason: str | None = None  # if the peer has announced a stall
        self.is_closed = False  # by the peer, or by the kernel's timeout
        self._connection, self._buffer, self._is_heartbeat_due = connection, b"", True
        connection.setblocking(False)

    def set_timeout(self, seconds: float) -> None:
        """Make the kernel close the connection once the peer's host has been silent this long."""
        if not self.is_remote:
            return
        interval = min(math.ceil(seconds / 10), MAX_KEEPALIVE_INTERVAL_SECONDS)
        self._connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in (
            (socket.TCP_KEEPIDLE, interval),
            (socket.TCP_KEEPINTVL, interval),
            (socket.TCP_USER_TIMEOUT, min(math.ceil(1000 * seconds), 2**31 - 1)),
        ):
            self._connection.setsockopt(socket.IPPROTO_TCP, option, value)

    def receive_messages(self, elapsed_seconds: float) -> None:
        self.silent_seconds += elapsed_seconds
        try:
            data = self._connection.recv(2**16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self.is_closed = not data
        *lines, self._buffer = (self._buffer + data).split(b"\n")
        for line in lines:
            message_type, _, value = line.decode().partition(" ")
            if message_type == "stall":
                self.stall_reason = value
            else:
                self.peer_wait_seconds = float(value)
            self.silent_seconds, self._is_heartbeat_due = 0.0, True

    def send_heartbeat(self, wait_seconds: float) -> None:
        """Send one heartbeat per message received, so that a busy peer's buffer never fills."""
        if self._is_heartbeat_due:
            self._is_heartbeat_due = False
            self._send_line(f"heartbeat {wait_seconds}")

    def announce_stall(self, reason: str) -> None:
        self._send_line(f"stall {reason}")

    def stop_sending(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)

    def wait_until_closed(self, deadline: float) -> None:
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        while not self.is_closed and poller.poll(1000 * max(deadline - time.monotonic(), 0)):
            self.receive_messages(0.0)

    def close(self) -> None:
        self._connection.close()

    def _send_line(self, line: str) -> None:
        with suppress(OSError):  # `receive_messages` detects a closed connection
            self._connection.sendall(f"{line}\n".encode())


def connect_ranks(communicator: "Communicator") -> tuple[list[HeartbeatLink], list[int]]:
    """Connect all MPI ranks. Return this rank's links, and the ranks that failed to connect."""
    rank, hosts = communicator.rank, communicator.control.host_names
    parent_rank = communicator.node_ranks[0] if communicator.node_rank else 0
    token, links = secrets.token_bytes(16), []
    address = "" if rank == 0 and len(set(hosts)) > 1 else LOOPBACK_ADDRESS
    with socket.create_server((address, 0), backlog=communicator.size) as listener:
        endpoints = communicator.allgather_objects((listener.getsockname()[1], token))
        if rank:
            port, parent_token = endpoints[parent_rank]
            is_remote = hosts[parent_rank] != hosts[rank]
            parent_address = hosts[parent_rank] if is_remote else LOOPBACK_ADDRESS
            with suppress(OSError):  # a firewall, or a host name that does not resolve
                connection = socket.create_connection(
                    (parent_address, port), CONNECT_TIMEOUT_SECONDS
                )
                connection.sendall(HANDSHAKE.pack(parent_token, rank))
                links.append(HeartbeatLink(connection, parent_rank, is_remote))
        parent_ranks = communicator.allgather_objects(parent_rank if links else None)
        children = _accept_connections(listener, token, parent_ranks.count(rank))
    links += [HeartbeatLink(children[x], x, hosts[x] != hosts[rank]) for x in sorted(children)]
    accepted_ranks = {x for ranks in communicator.allgather_objects([*children]) for x in ranks}
    if rank and links and rank not in accepted_ranks and links[0].peer_rank == parent_rank:
        links.pop(0).close()
    return links, [x for x in range(1, communicator.size) if x not in accepted_ranks]


def _accept_connections(
    listener: socket.socket, token: bytes, connection_count: int
) -> dict[int, socket.socket]:
    """Return the connections by MPI rank. Close any that lacks this job's `token`."""
    connections: dict[int, socket.socket] = {}
    listener.settimeout(CONNECT_TIMEOUT_SECONDS)
    deadline = time.monotonic() + 3 * CONNECT_TIMEOUT_SECONDS  # foreign connections can be slow
    with suppress(OSError):
        while len(connections) < connection_count and time.monotonic() < deadline:
            connection, _ = listener.accept()
            connection.settimeout(CONNECT_TIMEOUT_SECONDS)
            handshake = b""
            with suppress(OSError):
                handshake = connection.recv(HANDSHAKE.size)
            if len(handshake) == HANDSHAKE.size and handshake.startswith(token):
                connections[HANDSHAKE.unpack(handshake)[1]] = connection
            else:
                connection.close()
    return connections
