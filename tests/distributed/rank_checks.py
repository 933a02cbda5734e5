"""Assertions that every rank runs: `mpirun -n N python rank_checks.py FUNCTION...`."""

import os
import signal
import sys
import time

import numba
import numpy as np
import pytest
from faulty import FAULTS, is_fault_enabled
from indexed_problem import IndexedProblem, open_executor
from numba.extending import overload

import mpi_es
from mpi_es.distributed import slow_episodes, stop_signals, supervisor
from mpi_es.distributed.compilation_order import run_compiling_once_per_node
from mpi_es.distributed.executor import StopRequested
from mpi_es.distributed.launcher import read_launcher_value
from mpi_es.distributed.startup import join_job
from tests.distributed.support import wait_until

RANK, SIZE = read_launcher_value("rank"), read_launcher_value("size")
supervisor.POLL_INTERVAL_SECONDS = supervisor.MIN_INTERRUPTED_SECONDS = 0.1


class UnpicklableError(Exception):
    def __init__(self, code, detail):
        super().__init__(f"code {code}: {detail}")


def check_thread_level():
    with join_job():
        from mpi4py import MPI

        assert MPI.Query_thread() == MPI.THREAD_FUNNELED


def check_allgather():
    rng = np.random.default_rng(0)
    with join_job() as (communicator, _):
        for max_row_count in (1, 2, 5, 20_000):
            row_counts = rng.integers(max_row_count, size=SIZE)
            expected = rng.random((row_counts.sum(), 3))
            local_rows = np.split(expected, row_counts.cumsum())[RANK]
            assert np.array_equal(communicator.allgather(local_rows, row_counts), expected)


def check_compilation_order():
    """The first rank of a node compiles first, but no rank waits for the rest of its function."""
    with join_job() as (communicator, _):
        has_compiled = communicator.allocate_shared_array(len(communicator.node_ranks), np.int64)

        def get_constant():
            raise NotImplementedError

        @overload(get_constant)
        def record_compilation():
            time.sleep(0.3 * (communicator.node_rank == 0))
            assert communicator.node_rank == 0 or has_compiled[0]
            has_compiled[communicator.node_rank] = 1
            return lambda: 7

        def compile_and_wait():
            return kernel(), wait_until(has_compiled.all, 60)

        def fail_on_the_first_rank():
            if RANK == 0:
                raise mpi_es.UserError("bad task")
            numba.njit(lambda: 1)()

        kernel = numba.njit(lambda: get_constant())
        assert run_compiling_once_per_node(communicator, compile_and_wait) == (7, True)
        with pytest.raises(mpi_es.UserError, match="bad task"):
            run_compiling_once_per_node(communicator, fail_on_the_first_rank)


def check_large_broadcast():
    with join_job() as (communicator, _):
        size = 2**31 + 8
        state = communicator.run_on_root(lambda: {"array": np.ones(size, np.uint8)})
        assert state["array"].shape == (size,) and state["array"][-1] == 1


def check_error_interrupts_blocked_ranks():
    for failing_rank in (0, SIZE - 1):

        def raise_or_block(index, failing_rank=failing_rank):
            if failing_rank == RANK:
                raise KeyError("missing")
            time.sleep(1e6)

        with (
            pytest.raises(KeyError, match=f"on rank {failing_rank} of {SIZE}"),
            open_executor(IndexedProblem(raise_or_block)) as (_, run_episodes),
        ):
            run_episodes(2 * SIZE)


def check_error_outside_episodes():
    for failing_rank in (0, SIZE - 1):
        for collective in ("node_barrier", "none"):
            with pytest.raises(Exception, match="code 7: detail"), join_job() as (communicator, _):
                if failing_rank == RANK:
                    raise UnpicklableError(7, "detail")
                if collective == "node_barrier":
                    communicator.node_barrier()
                    communicator.all_equal(1)


def check_skip():
    notes, problem = [], IndexedProblem(lambda index: 1 / (index % 7), preferred_batch_size=4)
    with open_executor(problem, notes, on_error="skip") as (_, run_episodes):
        for _ in range(2):
            records, moments = run_episodes(30)
    assert np.isnan(records["return"]).nonzero()[0].tolist() == [0, 7, 14, 21, 28]
    assert moments[0] == 25 and len(notes) == (RANK == 0)


def check_blocked_rank_is_reported_and_stopped():
    """Only the last rank gets the signal, and it never returns from its call."""
    supervisor.STOP_GRACE_SECONDS, slow_episodes.SLOWDOWN_FACTOR = 0.3, 2
    notes, is_blocking = [], False

    def compute_return(index):
        if is_blocking and RANK == SIZE - 1:
            os.kill(os.getpid(), signal.SIGUSR1)
            time.sleep(1e6)
        time.sleep(0.01)
        return 0.0

    with open_executor(IndexedProblem(compute_return), notes) as (_, run_episodes):
        run_episodes(20 * SIZE)
        is_blocking = True
        with pytest.raises(StopRequested, match="SIGUSR1"):
            run_episodes(1000 * SIZE)
    assert any(f"on rank {SIZE - 1} has been running" in note for note in notes) == (RANK == 0)


def check_long_checkpoint():
    """Neither an expired time limit nor a failure ends the job during rank 0's checkpoint."""
    from mpi_es.distributed import mpi_control  # not at the top: this initializes MPI

    stop_signals.FORCED_EXIT_SECONDS = mpi_control.RESPONSE_TIMEOUT_SECONDS = 0.5
    stop_signals.ESCALATION_SECONDS = 0.5
    with pytest.raises(ZeroDivisionError), join_job() as (_, stop_monitor):
        stop_monitor.deadline = time.monotonic()
        with stop_monitor.allow_checkpoint():
            time.sleep(3 * (RANK == 0))
        raise ZeroDivisionError


def raise_while_another_rank_is_unresponsive():
    """The rank that FAULT names blocks in native code. The others raise."""
    with join_job():
        if is_fault_enabled("native"):
            FAULTS["native"]()
        raise ZeroDivisionError("the only report")


def train_on_split_communicators():
    """Rank 0 trains alone, beside the other ranks. One group's failure leaves the other running."""
    from mpi4py import MPI

    color = min(RANK, 1)
    comm = MPI.COMM_WORLD.Split(color)
    settings = {"dim": 5, "population": 6, "generations": 5, "quiet": True, "comm": comm}
    if color:
        with pytest.raises(ZeroDivisionError):
            mpi_es.train(objective=lambda x: 1 / 0, out="failed", **settings)
    run = mpi_es.train(objective="faulty:compute_sphere", seed=color, out=f"run{color}", **settings)
    assert (run.attrs["ranks"], run.config["seed"]) == (comm.size, color)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
