"""Every way out of the loop saves the completed generations."""

import itertools
import os
import subprocess

import objectives
import pytest

import mpi_es
from mpi_es.strategies import CMAES
from mpi_es.training import state
from tests.training.support import SPHERE, assert_bitwise_equal, format_flags, mark_slow


class FailingCallback(mpi_es.Callback):
    def on_generation(self, record):
        if record["generation"] == 7:
            raise RuntimeError("broken callback")


class FailingStrategy(CMAES):
    fails = False

    def update(self, members, ranking):
        super().update(members, ranking)
        if self.fails and self.state["generation"] == 7:
            raise RuntimeError("broken update")


def assert_failed_after(generation_count, words):
    run = mpi_es.load_run("run")
    assert run.status == "failed" and words in run.attrs["stop_reason"]
    assert run.history["generation"].tolist() == [*range(1, generation_count + 1)]


def test_an_error_in_a_callback_keeps_its_generation(train):
    with pytest.raises(RuntimeError, match="broken callback"):
        train(SPHERE, generations=12, callbacks=[FailingCallback()], out="run")
    assert_failed_after(7, "broken callback")
    assert_bitwise_equal(mpi_es.resume("run", callbacks=[]), train(SPHERE, generations=12))


@pytest.mark.parametrize(("rollback_bytes", "saved_count"), [(state.MAX_ROLLBACK_BYTES, 7), (0, 0)])
def test_a_half_updated_strategy_is_never_saved(train, monkeypatch, rollback_bytes, saved_count):
    settings = SPHERE | {"algo": FailingStrategy, "generations": 12}
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="broken update"):
        patch.setattr(state, "MAX_ROLLBACK_BYTES", rollback_bytes)
        patch.setattr(FailingStrategy, "fails", True)
        train(settings, out="run")
    assert_failed_after(saved_count, "broken update")
    assert_bitwise_equal(mpi_es.resume("run", algo=FailingStrategy), train(settings))


@pytest.mark.parametrize("failing_call", [1, 40, 45, *mark_slow(*range(41, 45), *range(46, 51))])
def test_an_error_at_any_call_resumes_bitwise_equal(train, failing_call):
    calls = itertools.count()

    def fail_once(x, seed):
        if next(calls) == failing_call:
            raise RuntimeError("broken call")
        return objectives.noisy(x, seed)

    settings = SPHERE | {"objective": fail_once, "population": 4, "generations": 9, "quiet": True}
    with pytest.raises(RuntimeError, match="broken call"):
        train(settings, out="run")
    assert (mpi_es.load_run("run").attrs["generations"] > 0) == (failing_call > 1)
    assert_bitwise_equal(mpi_es.resume("run", objective=fail_once), train(settings))


def test_a_run_that_failed_in_its_first_generation_starts_again(train):
    with pytest.raises(ZeroDivisionError):
        train(SPHERE, objective=lambda x: 1 / 0, out="run")
    assert train(SPHERE, dim=3, generations=2, out="run").status == "finished"
    with pytest.raises(mpi_es.UserError, match="already holds a run"):
        train(SPHERE, out="run")


def test_an_objective_may_change_the_working_directory(train, tmp_path):
    run = train(SPHERE, objective="evaluation_inputs:change_directory", generations=2, out="run")
    assert (run.status, str(run.folder), os.getcwd()) == ("finished", "run", str(tmp_path))
    assert mpi_es.resume("run", generations=3).attrs["generations"] == 3


def test_a_closed_pipe_does_not_stop_the_training(command, tmp_path):
    arguments = command(*format_flags(SPHERE | {"algo": "nes", "generations": 50, "out": "run"}))
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    done = subprocess.run(arguments, cwd=tmp_path, stdout=write_fd, stderr=subprocess.PIPE)
    os.close(write_fd)
    assert (done.returncode, done.stderr) == (0, b"")
    assert mpi_es.load_run(tmp_path / "run").attrs["generations"] == 50
