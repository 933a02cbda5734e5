"""The scaling model, on rounds whose times the tests specify."""

import heapq
import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpi_es.distributed import scaling_model
from mpi_es.distributed.round_model import (
    JobLayout,
    Round,
    estimate_round_seconds,
    simulate_episodes,
)
from mpi_es.distributed.scaling_model import ScalingModel
from mpi_es.distributed.work_stealing import WorkStealingScheduler
from mpi_es.problems.batch import Batch, Task
from mpi_es.seeds import Stream
from tests.distributed.test_executor import SimulatedRank


def create_round(*batches, block_size=1, environment_count=1, preparation_seconds=0.0):
    """Each batch is (stream, step counts, measured seconds)."""
    tasks = [Task(index) for index in range(environment_count)]
    streams, step_counts, seconds = zip(*batches, strict=True)
    seeds = [np.zeros((len(x) // len(tasks), len(tasks), 1), np.int64) for x in step_counts]
    return Round(
        [Batch(None, tasks, x, None, None, stream=s) for x, s in zip(seeds, streams, strict=True)],
        [block_size] * len(batches),
        np.concatenate(step_counts, dtype=float),
        np.concatenate(seconds, dtype=float),
        preparation_seconds,
        reduced_bytes=0,
        gathered_bytes=0,
    )


def assert_estimates(measured, expected_by_rank_count):
    actual = estimate_round_seconds(measured, list(map(JobLayout, expected_by_rank_count)))
    assert actual == pytest.approx(list(expected_by_rank_count.values()), abs=1e-3)


def run_real_schedulers(batch_seconds, rank_count, node_size):
    """Return when the last episode ends, if the rank that is free first always claims next."""
    counters = Counter()

    def iterate_durations(rank):
        scheduler = WorkStealingScheduler(
            SimulatedRank(rank, rank_count, node_size, counters), 1, 1
        )
        for index, seconds in enumerate(batch_seconds):
            offset = sum(map(len, batch_seconds[:index]))
            for start_index, stop_index in scheduler.claim_ranges(index, offset, len(seconds)):
                yield sum(seconds[start_index:stop_index])

    queue = [(0.0, rank, iterate_durations(rank)) for rank in range(rank_count)]
    while queue:
        end_time, rank, durations = heapq.heappop(queue)
        if seconds := next(durations, None):
            heapq.heappush(queue, (end_time + seconds, rank, durations))
    return end_time


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.floats(0.1, 10), max_size=30), min_size=1, max_size=4),
    st.integers(1, 13),
    st.integers(1, 5),
)
def test_the_simulation_assigns_episodes_as_the_executor_does(batch_seconds, rank_count, node_size):
    arguments = np.concatenate(batch_seconds), np.array(list(map(len, batch_seconds)))
    layout = JobLayout(rank_count, node_size)
    actual = simulate_episodes(*arguments, np.zeros(len(batch_seconds)), layout)
    assert actual == pytest.approx(run_real_schedulers(batch_seconds, rank_count, node_size))


@pytest.mark.parametrize(("rank_count", "node_size"), [(16, 4), (16, 1), (14, 4), (14, 64)])
def test_batches_that_fit_the_job_run_concurrently(rank_count, node_size):
    batch_seconds = [[1] * size for size in (1, 1, 5, 1, rank_count - 10, 2)]
    assert run_real_schedulers(batch_seconds, rank_count, node_size) == 1


def test_a_batch_of_long_episodes_is_spread_over_the_nodes():
    assert run_real_schedulers([[10] * 4, [1] * 120], rank_count=16, node_size=4) == 10


def test_each_batch_has_its_own_cost_per_step():
    exact = Stream.EVALUATION, [100, 100], [9, 11]
    approximate = Stream.SEARCH, [500, 100], [5, 1]
    assert_estimates(create_round(exact, approximate), {1: 26, 2: 15, 256: 10})


def test_each_environment_has_its_own_cost_per_step():
    batch = Stream.SEARCH, [10, 10, 30, 20], [2, 15, 2, 15]
    assert_estimates(create_round(batch, environment_count=2), {1: 34, 64: 20})


def test_the_calls_of_an_objective_keep_their_measured_times():
    assert_estimates(create_round((Stream.SEARCH, [1, 1, 1], [1, 7, 2])), {1: 10, 4: 7})


def test_a_block_is_not_divided():
    batch = Stream.SEARCH, [9] * 10, [1] * 10
    assert_estimates(create_round(batch, block_size=4), {1: 10, 1024: 4})


def test_each_rank_prepares_once_for_its_evaluation_episodes():
    batch = Stream.EVALUATION, [5, 5], [1, 1]
    assert_estimates(create_round(batch, batch, preparation_seconds=3), {1: 7, 4: 4})


def test_collectives_cost_latency_only_between_nodes():
    layouts = [JobLayout(64, node_size, latency_seconds=1) for node_size in (64, 16)]
    one_node, four_nodes = estimate_round_seconds(create_round((Stream.SEARCH, [1], [0])), layouts)
    assert 0 < one_node < 0.01 and four_nodes == pytest.approx(7, abs=0.01)


def feed_rounds(model, rounds, update_seconds):
    """Report `rounds` as one rank would run them. Return the number of simulations."""
    now, simulation_count = 0.0, 0
    for measured in rounds:
        seconds = measured.episode_seconds.sum()
        if model.add_round(now, now + seconds, seconds):
            model.simulate_round(measured)
            simulation_count += 1
        now += seconds + update_seconds
    return simulation_count


@pytest.fixture
def model(monkeypatch):
    """A model of 1 and 16 ranks, for which each simulation takes 100 µs of CPU time."""
    monkeypatch.setattr(scaling_model, "read_clock", lambda: 0.0)
    monkeypatch.setattr(scaling_model.time, "thread_time", itertools.count(0, 1e-4).__next__)
    return ScalingModel([JobLayout(1), JobLayout(16)], node_size=1)


def test_a_sample_of_short_rounds_represents_all_of_them(model):
    search = create_round((Stream.SEARCH, [1] * 16, [6.7e-5] * 16))
    evaluation = create_round((Stream.EVALUATION, [1], [3.1e-3]))
    rounds = [*[search] * 7, evaluation] * 2000
    layouts = [JobLayout(1), JobLayout(16)]
    expected = 2000 * sum(estimate_round_seconds(x, layouts) + 1e-4 for x in rounds[:8])
    assert feed_rounds(model, rounds, update_seconds=1e-4) < len(rounds) / 20
    assert model.get_seconds() == pytest.approx(expected, rel=0.03)
    assert model.get_seconds()[0] == pytest.approx(model.measured_seconds)


def test_short_evaluations_are_sampled_too(model):
    simulation_count = 0
    for start_time in np.arange(2000) / 1000:
        if model.add_round(start_time, start_time + 1e-3, 1e-3):
            model.simulate_rounds(lambda layouts: np.array([1e-3, 5e-4]))
            simulation_count += 1
    assert simulation_count < 400 and model.get_seconds() == pytest.approx([2, 1])


def test_only_the_node_work_of_an_update_is_divided(model):
    model.add_node_work(50, 8)  # during start-up
    model.add_round(100, 100.5, 0.5)
    model.simulate_round(create_round((Stream.SEARCH, [1], [0.5])))
    model.add_node_work(8, 8)
    model.add_round(110.5, 111, 0.5)
    model.simulate_round(create_round((Stream.SEARCH, [1], [0.5])))
    assert model.get_seconds() == pytest.approx([11, 4], abs=1e-3)
    assert (model.busy_seconds, model.measured_seconds) == (1, 11)


def test_a_cancelled_round_is_not_counted_as_an_update(model):
    for start_time in (0, 100):
        model.add_round(start_time, start_time + 1, 1)
        model.simulate_round(create_round((Stream.SEARCH, [1], [1])))
        model.discard_round()
    assert model.get_seconds()[0] == 2
