"""--stall-timeout on one host. tests/nodes covers hosts that are unreachable."""

import socket

import pytest

from mpi_es import load_run
from mpi_es.distributed.control import ControlChannel
from mpi_es.distributed.heartbeat import HANDSHAKE, HeartbeatLink, _accept_connections
from tests.distributed.support import SPHERE_FLAGS, assert_bitwise_equal, get_saved_generations


@pytest.mark.mpi
def test_a_timeout_given_on_resume_ends_a_job_with_a_stopped_rank(mpi, cli):
    flags = (*SPHERE_FLAGS, "--objective", "long_calls:suspend_rank_1")
    assert cli(*flags, "--generations", 2, "--out", "run")[0] == 0
    (mpi.directory / "suspend").touch()
    job = mpi.start_program(2, "resume", "run", "--generations", 10**6, "--stall-timeout", 5)
    assert job.expect_failure().count(f"error: stall: rank 1 on {socket.gethostname()}") == 1
    assert load_run(mpi.directory / "run").attrs["stop_reason"].startswith("stall: rank 1")

    (mpi.directory / "suspend").unlink()
    limit_flags = ("--generations", get_saved_generations(mpi.directory / "run") + 2)
    assert cli("resume", "run", *limit_flags)[0] == 0
    assert cli(*flags, *limit_flags, "--out", "direct")[0] == 0
    assert_bitwise_equal(mpi.directory / "run", mpi.directory / "direct")


@pytest.mark.mpi
@pytest.mark.slow
def test_an_episode_may_be_longer_than_the_timeout(mpi):
    flags = ("--objective", "long_calls:sleep_once_on_rank_1", "--generations", 50)
    mpi.start_program(2, *SPHERE_FLAGS, *flags, "--stall-timeout", 8).expect_success()
    assert (mpi.directory / "slept").exists()


def test_a_busy_peer_is_sent_only_one_heartbeat():
    connection, peer = socket.socketpair()
    with connection, peer:
        link = HeartbeatLink(connection, 1, is_remote=False)
        for wait_seconds in (1.0, 2.0, 3.0):
            link.send_heartbeat(wait_seconds)
            link.receive_messages(0.5)
        assert (peer.recv(99), link.silent_seconds) == (b"heartbeat 1.0\n", 1.5)
        peer.sendall(b"heartbeat 7.0\nheartb")
        link.receive_messages(0.5)
        link.send_heartbeat(4.0)
        assert (peer.recv(99), link.peer_wait_seconds) == (b"heartbeat 4.0\n", 7.0)


def test_a_connection_from_another_job_is_ignored():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as other_job,
        socket.create_connection(listener.getsockname()) as own_job,
    ):
        other_job.sendall(HANDSHAKE.pack(b"a" * 16, 1))
        own_job.sendall(HANDSHAKE.pack(b"b" * 16, 2))
        [(rank, connection)] = _accept_connections(listener, b"b" * 16, 1).items()
        connection.close()
    assert rank == 2


def test_ranks_are_listed_by_host():
    control = ControlChannel()
    control.host_names = ["a", "b", "c", "c"]
    assert control.format_ranks([1, 2, 3]) == "rank 1 on b and ranks 2, 3 on c"
