"""Strategies, callbacks, environments and optimizers from outside the package."""

import functools
import subprocess
import sys

import extension_programs
import gymnasium
import numpy as np
import objectives
import pytest

import mpi_es
from examples.early_stopping import EarlyStopping
from tests.conftest import MPIRUN
from tests.training.support import SPHERE, assert_bitwise_equal, run_plain_episodes


class GenerationCounter(mpi_es.Callback):
    def __init__(self):
        self.state = {"count": 0}

    def on_generation(self, record):
        self.state["count"] += 1


def run_python(directory, rank_count, *arguments):
    command = [MPIRUN, "-n", str(rank_count), sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300)


@pytest.mark.slow
@pytest.mark.mpi
def test_extensions_are_bitwise_equal_on_1_and_3_ranks_and_after_a_resume(train, tmp_path):
    done = run_python(tmp_path, 3, extension_programs.__file__, "run_all")
    assert done.returncode == 0, done.stdout + done.stderr
    extension_programs.train_extensions("alone")
    expected = mpi_es.load_run("alone")
    assert expected.attrs["stop_reason"] == "callback" and 3 < expected.attrs["generations"] < 100
    for name in ("straight", "resumed"):
        assert_bitwise_equal(mpi_es.load_run(name), expected)
    for rank in range(3):
        assert np.array_equal(np.load(f"results{rank}.npy"), extension_programs.evaluate_vectors())
    for seed in range(2):
        run = mpi_es.load_run(f"group{seed}")
        assert run.attrs["ranks"] == seed + 1
        assert_bitwise_equal(run, train(SPHERE, dim=4, population=6, generations=5, seed=seed))


@pytest.mark.mpi
def test_different_settings_on_different_ranks_are_rejected(tmp_path):
    done = run_python(tmp_path, 2, extension_programs.__file__, "train_with_different_seeds")
    assert done.returncode and not list(tmp_path.iterdir())
    assert done.stderr.count("seed is 0 on rank 0 and 1 on rank 1") == 1
    assert "out is 'run0'" in done.stderr and "quiet is" not in done.stderr


def test_resume_imports_named_objects_and_asks_for_the_others(train):
    settings = {"dim": 2, "generations": 2}
    run = train(settings, objective=objectives.sphere, callbacks=[GenerationCounter()])
    assert run.config["objective"] == "objectives:sphere"
    assert mpi_es.resume(run.folder, generations=5).array("state/callbacks/0/count") == 5

    run = train(settings, objective=lambda x: -x @ x, callbacks=[EarlyStopping(9)])
    with pytest.raises(mpi_es.UserError, match=r"EarlyStopping .* callbacks=\[\]"):
        mpi_es.resume(run.folder)
    with pytest.raises(mpi_es.UserError, match=r"<lambda>.*objective=\.\.\."):
        mpi_es.resume(run.folder, callbacks=[])
    resumed = mpi_es.resume(run.folder, objective=lambda x: -x @ x, callbacks=[], generations=3)
    assert resumed.attrs["generations"] == 3


@pytest.mark.parametrize(
    "callback", [print, type("Named", (mpi_es.Callback,), {"state": {"a": "x"}})()]
)
def test_a_bad_callback_is_rejected_before_training(train, tmp_path, callback):
    with pytest.raises(mpi_es.UserError, match="allback"):
        train(SPHERE, callbacks=[callback])
    assert not list(tmp_path.iterdir())


def test_open_problem_gives_gymnasiums_returns():
    with mpi_es.open_problem(env="CartPole-v1", episodes=3) as problem:
        parameters = np.random.default_rng(0).normal(size=(4, problem.dim))
        results = problem.evaluate(parameters, seed=7)
        policies = [problem.create_policy(row) for row in parameters]
        with pytest.raises(mpi_es.UserError, match=r"\(n, 10\) .* got \(10,\)"):
            problem.evaluate(parameters[0])
    expected = np.array(
        [run_plain_episodes(policy, "CartPole-v1", (7, 8, 9)) for policy in policies]
    )
    np.testing.assert_allclose(results.returns, expected.mean(axis=1))
    assert np.array_equal(results.step_counts, expected.sum(axis=1))
    assert results.descriptors.shape == (4, 0)


def test_open_problem_gives_an_environments_descriptor():
    with mpi_es.open_problem(env="examples.docking:Docking-v0") as problem:
        [descriptor] = problem.evaluate([problem.initial_parameters], seed=1).descriptors
    env = gymnasium.make("Docking-v0")
    env.reset(seed=1)
    infos = [env.step(np.zeros(2, np.float32))[-1] for _ in range(50)]
    np.testing.assert_allclose(descriptor, infos[-1]["descriptor"])


@pytest.mark.mpi
@pytest.mark.slow
def test_the_pyribs_example_fills_an_archive(tmp_path):
    done = run_python(tmp_path, 2, "-m", "examples.gait_archive", "--iterations", 2)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split()[0]) > 10
    assert (tmp_path / "gaits.png").stat().st_size > 5000


def test_a_wrapper_is_not_resumed_as_the_function_that_it_wraps(train):
    wrapper = functools.wraps(objectives.sphere)(lambda x: objectives.sphere(x + 5))
    run = train(objective=wrapper, dim=2, generations=2)
    with pytest.raises(mpi_es.UserError, match="Pass it again"):
        mpi_es.resume(run.folder, generations=3)


def test_every_checkpoint_holds_the_callbacks_current_state(train):
    class CheckingCounter(GenerationCounter):
        def on_generation(self, record):
            state = mpi_es.load_run("run").arrays("state")
            assert state["callbacks/0/count"] == state["counters/generation"]
            super().on_generation(record)
            if record["generation"] == 20:
                self.state["count"] = None

    with pytest.raises(mpi_es.UserError, match=r"state\['count'\] is None"):
        train(SPHERE, callbacks=[CheckingCounter()], save_every=1e-6, out="run")
    assert mpi_es.load_run("run").attrs["generations"] == 20


@pytest.mark.slow
@pytest.mark.mpi
@pytest.mark.parametrize("rank_count", [1, 2])
def test_a_blocked_callback_loses_no_generation(tmp_path, rank_count):
    done = run_python(tmp_path, rank_count, extension_programs.__file__, "block_in_callback")
    run = mpi_es.load_run(tmp_path / "run")
    assert done.returncode and (run.status, run.attrs["generations"]) == ("stopped", 50)
