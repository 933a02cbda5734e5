"""Results depend neither on the rank count nor on which rank runs an episode."""

import json

import pytest

from mpi_es import load_run
from mpi_es.distributed.shared_noise import MIN_SPLIT_TERM_COUNT
from tests.distributed.drivers import CASES
from tests.distributed.support import SPHERE_FLAGS, assert_bitwise_equal

pytestmark = pytest.mark.mpi
QUICK_CASES = {("two-nodes", 3)}
MATRIX = [
    pytest.param(name, ranks, marks=[] if (name, ranks) in QUICK_CASES else pytest.mark.slow)
    for name in ("default", "openmpi", "two-nodes")
    for ranks in (1, 2, 3, 5)
]


@pytest.mark.parametrize(("mpi", "ranks"), MATRIX, indirect=["mpi"])
def test_results_are_bitwise_equal_on_any_rank_count(mpi, ranks, get_reference_directory, request):
    mpi.start_driver(ranks, "train_cases", *CASES).expect_success()
    for group, names in CASES.items():
        for name in names:
            assert_bitwise_equal(mpi.directory / name, get_reference_directory(group) / name)
    attrs = load_run(mpi.directory / "approximate").attrs
    assert (attrs["ranks"], attrs["nodes"]) == (ranks, min(ranks, mpi.node_count))
    assert "Open MPI" in attrs["versions"]["mpi"] or "openmpi" not in request.node.name


def test_the_cases_exercise_their_features(get_reference_directory):
    backend_names = {"auto": "compiled", "gymnasium": "Gymnasium"}
    for name, settings in CASES["strategies"].items():
        run = load_run(get_reference_directory("strategies") / name)
        assert run.attrs["rollout"] == backend_names[settings["rollout"]]
    runs = {
        name: load_run(get_reference_directory("features") / name) for name in CASES["features"]
    }
    assert runs["approximate"].history["cheap_substeps"][0] > 0
    assert runs["target"].attrs["stop_reason"] == "target"
    pairs = runs["split-sum"].config["population"] // 2
    assert pairs * len(runs["split-sum"].parameters) > MIN_SPLIT_TERM_COUNT


def test_other_ranks_steal_the_episodes_of_a_blocked_rank(mpi):
    # Rank 1's first call blocks until the other ranks have made 11 calls.
    flags = (*SPHERE_FLAGS, "--population", 12, "--generations", 1)
    blocking_flags = (*flags, "--objective", "faulty:block_rank_1", "--out", "run")
    mpi.start_program(
        2 * mpi.node_count, *blocking_flags, env={"CALL_COUNT": "11"}
    ).expect_success()
    mpi.start_program(0, *flags, "--out", "direct").expect_success()
    assert_bitwise_equal(mpi.directory / "run", mpi.directory / "direct")


def test_state_drift_is_detected_and_corrected(mpi):
    assert mpi.start_driver(3, "train_with_drift").expect_success().count("states differed") == 1
    assert load_run(mpi.directory / "run").history["drifted"].tolist() == [0, 0, 0, 1, 0, 0]
    assert_bitwise_equal(mpi.directory / "run", mpi.directory / "reference")


def test_eval_of_several_runs_evaluates_each_on_the_same_episodes(mpi, get_reference_directory):
    run = get_reference_directory("strategies") / "ars-auto"
    first, second = json.loads(mpi.start_program(2, "eval", run, run, "--json").expect_success())
    assert first == second
    assert len(set(first["returns"])) == len(first["returns"])
