"""The executor in one process, with user code that raises, exits, blocks or forks."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from indexed_problem import IndexedProblem, open_executor
from numba.extending import overload

import mpi_es
from mpi_es import UserError
from mpi_es.distributed import slow_episodes, supervisor
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.executor import StopRequested
from mpi_es.distributed.startup import join_job
from mpi_es.distributed.work_stealing import WorkStealingScheduler
from mpi_es.problems.records import Status
from tests.distributed.support import wait_until


def run_once(function, episode_count=6, block_size=1, **options):
    with open_executor(IndexedProblem(function, block_size), **options) as (_, run_episodes):
        return run_episodes(episode_count)


def replace_episode_3(function):
    return lambda index: function() if index == 3 else index


def block():
    time.sleep(60)
    pytest.fail("the call was not interrupted")


def block_and_catch_everything():
    with suppress(BaseException):
        time.sleep(60)
    return -1.0


def test_the_original_exception_propagates_and_names_the_skip_option():
    with pytest.raises(ZeroDivisionError) as caught:
        run_once(replace_episode_3(lambda: 1 / 0))
    assert "--on-error skip" in caught.value.__notes__[0]


def test_sys_exit_is_a_failure_inside_and_outside_episodes():
    with pytest.raises(RuntimeError, match=r"sys.exit\(0\)"):
        run_once(replace_episode_3(lambda: sys.exit(0)))
    with pytest.raises(RuntimeError, match=r"sys.exit\(None\)"), join_job():
        sys.exit()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 19)), st.integers(1, 25))
def test_skip_affects_exactly_the_failing_episodes(failing_indices, block_size):
    def compute_return(index):
        return 1 / 0 if index in failing_indices else index

    notes, is_failing = [], np.isin(np.arange(20), list(failing_indices))
    records, moments = run_once(compute_return, 20, block_size, on_error="skip", notes=notes)
    np.testing.assert_array_equal(records["return"], np.where(is_failing, np.nan, np.arange(20)))
    np.testing.assert_array_equal(records["status"] == Status.FAILED, is_failing)
    assert moments[0] == 20 - len(failing_indices)
    assert ["ZeroDivisionError" in note for note in notes] == [True] * bool(failing_indices)


def test_skip_does_not_hide_a_user_error():
    def raise_user_error(index):
        raise UserError("wrong shape")

    with pytest.raises(UserError, match="wrong shape"):
        run_once(raise_user_error, on_error="skip")


@pytest.mark.parametrize("function", [block, block_and_catch_everything])
def test_a_timeout_is_skipped_or_raised(function):
    options = {"block_size": 4, "episode_timeout": 0.3}
    records, _ = run_once(replace_episode_3(function), on_error="skip", **options)
    np.testing.assert_array_equal(records["return"], [0, 1, 2, np.nan, 4, 5])
    assert records["status"][3] == Status.TIMED_OUT
    with pytest.raises(TimeoutError, match=r"--episode-timeout \(0.3 s\)"):
        run_once(replace_episode_3(function), **options)


def test_compilation_does_not_count_towards_the_timeout():
    def get_seven():
        raise NotImplementedError

    @overload(get_seven)
    def compile_slowly():
        time.sleep(0.7)
        return lambda: 7

    function = numba.njit(lambda: get_seven())
    assert run_once(replace_episode_3(function), episode_timeout=0.5)[0]["return"][3] == 7


@pytest.mark.parametrize("function", [block, block_and_catch_everything])
def test_the_time_limit_interrupts_a_blocked_call(function, monkeypatch):
    monkeypatch.setattr(supervisor, "STOP_GRACE_SECONDS", 0.1)
    monkeypatch.setattr(supervisor, "MIN_INTERRUPTED_SECONDS", 0.1)

    def expire_and_block():
        stop_monitor.deadline = time.monotonic()
        return function()

    problem = IndexedProblem(replace_episode_3(expire_and_block))
    with open_executor(problem) as (stop_monitor, run_episodes):
        with pytest.raises(StopRequested, match="time-limit"):
            run_episodes(4)
        stop_monitor.deadline += 10
        assert run_episodes(3)[0]["return"].tolist() == [0, 1, 2]


def test_an_error_caused_by_a_stop_signal_is_a_stop():
    def signal_and_raise():
        signal.raise_signal(signal.SIGUSR1)
        raise ChildProcessError

    with pytest.raises(StopRequested, match="SIGUSR1"):
        run_once(replace_episode_3(signal_and_raise), 4, on_error="skip")


def test_a_slow_episode_is_reported_while_it_runs(monkeypatch):
    monkeypatch.setattr(slow_episodes, "MIN_SLOW_SECONDS", 0.2)
    notes = []
    run_once(replace_episode_3(lambda: len(wait_until(lambda: notes, 30))), notes=notes)
    assert len(notes) == 1 and "an episode on rank 0 has been running" in notes[0]


def get_signal_state():
    wakeup_fd = signal.set_wakeup_fd(-1)
    signal.set_wakeup_fd(wakeup_fd)
    handlers = [repr(signal.getsignal(number)) for number in signal.valid_signals()]
    return handlers, signal.pthread_sigmask(signal.SIG_BLOCK, ()), wakeup_fd


def test_a_forked_child_has_the_signal_state_from_before_the_job():
    expected = get_signal_state()
    with join_job() as (_, stop_monitor):
        assert get_signal_state() != expected
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(get_signal_state) == expected
        for _ in range(10):  # terminated before it has run any Python code
            if (child_id := os.fork()) == 0:
                time.sleep(60)
                os._exit(0)
            os.kill(child_id, signal.SIGTERM)
            assert os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1]) == -signal.SIGTERM
        assert stop_monitor.get_stop_reason() is None


def test_a_forked_child_that_calls_sys_exit_does_not_continue_the_job():
    def fork_and_wait(index):
        if (child_id := os.fork()) == 0:
            sys.exit(index)
        return os.waitstatus_to_exitcode(os.waitpid(child_id, 0)[1])

    assert run_once(fork_and_wait, 3)[0]["return"].tolist() == [0, 1, 2]


def test_a_job_restores_the_state_of_the_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected, cancellations = (get_signal_state(), set(threading.enumerate())), []
    cancel_timer = faulthandler.cancel_dump_traceback_later
    monkeypatch.setattr(
        faulthandler, "cancel_dump_traceback_later", lambda: cancellations.append(cancel_timer())
    )
    with pytest.raises(ZeroDivisionError), join_job() as (_, stop_monitor):
        stop_monitor.deadline = time.monotonic() + 1e6
        os.chdir("/")
        raise ZeroDivisionError
    assert get_signal_state() == expected[0] and set(threading.enumerate()) <= expected[1]
    assert cancellations and os.getcwd() == str(tmp_path)


def test_a_comm_of_the_wrong_type_is_rejected():
    with pytest.raises(UserError, match="comm='world' is not"), join_job(comm="world"):
        pass


class SimulatedRank(Communicator):
    def __init__(self, rank, size, node_size, counters):
        self.size, self.node_rank, self._counters = size, rank % node_size, counters
        self.node_ranks = range(size)[rank - self.node_rank :][:node_size]
        order = sorted(range(size), key=lambda other: other % node_size)
        self.slice_indices = tuple(map(order.index, self.node_ranks))

    def read_work_counters(self, batch_index):
        return np.array([self._counters[rank, batch_index] for rank in self.node_ranks])

    def fetch_and_add(self, node_rank, batch_index, amount):
        self._counters[key := (self.node_ranks[node_rank], batch_index)] += amount
        return self._counters[key] - amount


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 200), st.integers(1, 9), st.integers(1, 4), st.integers(1, 16), st.randoms())
def test_claims_are_aligned_and_cover_each_episode_once(
    episode_count, rank_count, node_size, block_size, random
):
    counters, claimed_indices, active = Counter(), [], []
    block_offset = random.randrange(20)
    for rank in range(rank_count):
        communicator = SimulatedRank(rank, rank_count, node_size, counters)
        scheduler = WorkStealingScheduler(communicator, block_size, 50)
        active.append((scheduler, scheduler.claim_ranges(0, block_offset, episode_count)))
    while active:
        scheduler, ranges = entry = random.choice(active)
        if claim := next(ranges, None):
            assert claim[0] % block_size == 0 and claim[1] - claim[0] <= 50
            claimed_indices += range(*claim)
            scheduler.record_duration(claim[1] - claim[0], random.choice([1e-6, 1.0]))
        else:
            active.remove(entry)
    assert sorted(claimed_indices) == list(range(episode_count))


@pytest.mark.mpi
def test_a_rank_without_episodes_is_booked_as_waiting(program, tmp_path):
    """The evaluation, its confirmation and the final score take one round each."""
    arguments = "--objective", "black_boxes:sleep_in_evaluations", "--dim", 1, "--out", "run"
    counts = "--eval-episodes", 1, "--confirm-episodes", 1, "--final-episodes", 1
    program(*arguments, *counts, "--target", 0, "--generations", 1, ranks=3)
    history = mpi_es.load_run(tmp_path / "run").history
    # Three calls run one after another, each on one rank of the three.
    assert history["evaluating"].sum() < 0.6 * history["waiting"].sum()
    assert history["evaluating"].sum() >= 3 * 0.5 / 3
