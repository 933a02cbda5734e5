"""Idle ranks run an evaluation's later episodes early, which saves rounds and changes no result."""

import sys
from contextlib import chdir

import numpy as np
import prefetching
import pytest
from prefetching import CASES, plan_rounds_for

import mpi_es
from benchmarks.harness.modeled_runs import LayoutRecorder
from mpi_es.distributed import prefetch_model, scaling_model
from mpi_es.distributed.prefetch_model import MeasuredRequest, PrefetchModel
from mpi_es.distributed.prefetch_plan import plan_round, select_all
from mpi_es.distributed.round_model import JobLayout, Round
from mpi_es.errors import UserError
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.control import ControlProblem
from mpi_es.seeds import Stream, draw_episode_seeds
from tests.training.support import assert_bitwise_equal


def train_as_job(rank_count, settings, out, **options):
    """Return the run, and the episode count of each of its rounds."""
    with plan_rounds_for(rank_count) as episode_counts:
        return mpi_es.train(settings, out=out, **options), episode_counts


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    directory = tmp_path_factory.mktemp("references")
    return {name: train_as_job(1, settings, directory / name) for name, settings in CASES.items()}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("rank_count", [17, 1024])
def test_prefetching_saves_rounds_and_changes_no_result(name, rank_count, references, tmp_path):
    expected, expected_counts = references[name]
    run, episode_counts = train_as_job(rank_count, CASES[name], tmp_path / "run")
    assert_bitwise_equal(run, expected)
    assert run.attrs["stop_reason"] == ("target" if "target" in CASES[name] else "generations")
    assert len(episode_counts) <= len(expected_counts)
    if rank_count == 1024:
        assert len(episode_counts) < len(expected_counts)
        if name != "approximate":  # there, a probe's round has no exact episodes
            assert len(episode_counts) == len(run.history["generation"]) + (name != "target")


@pytest.mark.mpi
def test_three_ranks_that_prefetch_equal_one_that_does_not(mpi, references):
    mpi.start_command(3, sys.executable, prefetching.__file__, 256).expect_success()
    for name, (expected, _) in references.items():
        assert_bitwise_equal(mpi_es.load_run(mpi.directory / name), expected)


def test_a_resume_with_prefetching_equals_an_uninterrupted_run(references, tmp_path):
    with chdir(tmp_path), plan_rounds_for(256):
        mpi_es.train(CASES["comparisons"], generations=5, out="run")
        assert_bitwise_equal(mpi_es.resume("run", generations=12), references["comparisons"][0])


@pytest.mark.parametrize(
    ("rank_count", "settings"),
    [(15, {}), (256, {"rollout": "gymnasium"}), (256, {"episode_timeout": 100})],
)
def test_nothing_extra_runs_on_few_ranks_or_where_it_could_matter(rank_count, settings, tmp_path):
    settings = CASES["target"] | {"target": 40} | settings
    _, expected = train_as_job(1, settings, tmp_path / "one")
    assert train_as_job(rank_count, settings, tmp_path / "many")[1] == expected


def raise_in_stream(monkeypatch, stream, error):
    run_episodes = ControlProblem.run_episodes

    def run_or_raise(problem, batch, *arguments):
        if batch.stream == stream and batch.seeds.flat[0] not in allowed_seeds:
            raised_seeds.append(batch.seeds.flat[0])
            raise error
        return run_episodes(problem, batch, *arguments)

    allowed_seeds, raised_seeds = set(), []
    monkeypatch.setattr(ControlProblem, "run_episodes", run_or_raise)
    return allowed_seeds, raised_seeds


@pytest.mark.parametrize(
    ("on_error", "error"), [("stop", ValueError()), ("stop", UserError("")), ("skip", OSError())]
)
def test_the_error_of_an_unused_episode_is_discarded(
    on_error, error, references, tmp_path, monkeypatch, capsys
):
    expected = references["target"][0]
    allowed_seeds, raised_seeds = raise_in_stream(monkeypatch, Stream.FINAL, error)
    index = len(expected.history["generation"])
    allowed_seeds.update(draw_episode_seeds(1, Stream.FINAL, index, 20))
    options = {"on_error": on_error, "quiet": False}
    assert_bitwise_equal(
        train_as_job(256, CASES["target"], tmp_path / "run", **options)[0], expected
    )
    assert raised_seeds and "skipped" not in "".join(capsys.readouterr())


def test_the_error_of_a_prefetched_episode_is_raised_when_it_is_requested(tmp_path, monkeypatch):
    raise_in_stream(monkeypatch, Stream.FINAL, ZeroDivisionError())
    with pytest.raises(ZeroDivisionError):
        train_as_job(256, CASES["target"], tmp_path / "run")


@pytest.mark.parametrize("name", ["target", "worst"])
def test_any_job_models_the_rounds_that_another_one_runs(name, tmp_path, monkeypatch):
    def record_round(measured, layouts):
        for layout in layouts:
            if layout.latency_seconds == 0:
                modeled[layout.rank_count].append(len(measured.step_counts))
        return np.zeros(len(layouts))

    monkeypatch.setattr(scaling_model, "INTERVAL_PER_SIMULATION", 0)
    for module in (scaling_model, prefetch_model):
        monkeypatch.setattr(module, "estimate_round_seconds", record_round)
    actual, all_modeled = {}, []
    for rank_count in (1, 32, 256):
        all_modeled.append(modeled := {1: [], 32: [], 256: []})
        callbacks = [LayoutRecorder([JobLayout(x, latency_seconds=0) for x in modeled])]
        out = tmp_path / str(rank_count)
        actual[rank_count] = train_as_job(rank_count, CASES[name], out, callbacks=callbacks)[1]
    assert all_modeled == [actual] * 3


def test_the_model_substitutes_episodes_that_did_not_run_and_omits_unused_ones():
    first, both, other = (create_selection(*x) for x in [(1.0, [0]), (1.0, [0, 1]), (2.0, [0])])
    measured = Round([both.batch], [1], np.array([2.0, 5.0]), np.array([2.0, 5.0]), 0.0, 0, 0)
    model = PrefetchModel([MeasuredRequest([first], [both], measured)])
    layouts = [JobLayout(1), JobLayout(16)]
    assert model.sum_unused_seconds() == 5
    assert model.estimate_seconds(layouts, [both]) == pytest.approx([2, 5], abs=1e-3)
    assert model.estimate_seconds(layouts, [other]) == pytest.approx([2, 2], abs=1e-3)


def create_selection(parameter, seeds, fidelity_key=0):
    tasks, seeds = [Task(0, fidelity_key=fidelity_key)], np.array([[seeds]])
    return select_all(Batch(lambda _: np.array([[parameter]]), tasks, seeds, *np.ones((2, 1))))


@pytest.mark.parametrize(
    ("search_episode_count", "rank_count", "expected_counts"),
    [(0, 16, [7, 7]), (0, 64, [7, 20]), (16, 16, [4]), (29, 16, [1]), (30, 16, []), (0, 8, [])],
)
def test_only_idle_ranks_prefetch(search_episode_count, rank_count, expected_counts):
    first, second = create_selection(1.0, range(10)), create_selection(2.0, range(20))
    requested, cached_seeds = [create_selection(1.0, [0, 1, 2])], {first.key: {0}}
    required, prefetched = plan_round(
        requested, [first, first, second], cached_seeds, search_episode_count, rank_count
    )
    assert [x.seeds for x in required] == [[1, 2]]
    assert [x.episode_count for x in prefetched] == expected_counts


def test_a_round_on_approximate_physics_prefetches_nothing():
    requested = [create_selection(1.0, [0], fidelity_key=1)]
    assert plan_round(requested, [create_selection(1.0, [0])], {}, 0, 256)[1] == []
