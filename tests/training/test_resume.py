"""A resumed run equals one that never stopped."""

import itertools
import signal

import objectives
import pytest

import mpi_es
from mpi_es.strategies import STRATEGIES
from tests.training.support import (
    ALL_STRATEGIES,
    CARTPOLE,
    HEURISTICS,
    PENDULUM,
    SPHERE,
    assert_bitwise_equal,
)


@pytest.mark.parametrize("algo", ALL_STRATEGIES)
def test_an_extension_with_every_heuristic_equals_a_straight_run(train, algo):
    settings = PENDULUM | HEURISTICS | {"algo": algo, "restart_after": 2, "sigma": 1e-3}
    settings |= {"horizon_growth": 0.5, "horizon": 20, "eval_episodes": 1}
    total, split = (120, 60) if algo == "auto" else (32, 11)  # its candidates start later
    straight, part = train(settings, generations=total), train(settings, generations=split)
    assert 0 < part.history["restarts"].max() < straight.history["restarts"].max()
    assert part.history["cheap_substeps"][-1]
    assert_bitwise_equal(straight, mpi_es.resume(part.folder, generations=total))


@pytest.mark.parametrize(
    "algo", [pytest.param(x, marks=[pytest.mark.slow] * (x != "cmaes")) for x in STRATEGIES]
)
def test_a_resume_from_mid_generation_equals_a_straight_run(train, monkeypatch, algo):
    settings = SPHERE | {"objective": "objectives:noisy", "algo": algo, "population": 8}
    straight, noisy, calls = train(settings, generations=40), objectives.noisy, itertools.count()

    def interrupted(x, seed):
        if next(calls) == 100:
            signal.raise_signal(signal.SIGUSR1)
        return noisy(x, seed)

    monkeypatch.setattr(objectives, "noisy", interrupted)
    part = train(settings, generations=40)
    assert part.status == "stopped"
    assert 0 < part.attrs["generations"] < 40
    assert_bitwise_equal(straight, mpi_es.resume(part.path))


def test_an_extension_keeps_draws_and_a_recurrent_policy(train):
    settings = PENDULUM | {"vary": "mass=0.5:2", "policy": "rnn", "hidden": 3}
    extended = mpi_es.resume(train(settings, generations=2).folder, generations=5)
    assert_bitwise_equal(train(settings, generations=5), extended)


def test_a_new_termination_criterion_replaces_the_stored_one(train):
    run = mpi_es.resume(train(SPHERE, population=8, generations=2).folder, steps=40)
    assert (run.attrs["generations"], run.attrs["launches"]) == (5, 2)
    assert "generations" not in run.config


def test_a_finished_run_stays_as_it_is(train, capsys):
    run = mpi_es.resume(train(CARTPOLE).folder)
    assert "has met its termination" in capsys.readouterr().out
    assert_bitwise_equal(train(CARTPOLE), run)


def test_a_presets_restarts_follow_the_target_as_in_a_new_run(train):
    run = train(env="CartPole-v1", target=10**4, generations=1)
    assert run.config["restart_after"] == 50
    assert mpi_es.resume(run.folder, generations=2).config["restart_after"] == 0
    assert mpi_es.resume(run.folder, generations=3, target=10**4).config["restart_after"] == 50
    run = train(env="CartPole-v1", target=10**4, generations=1, restart_after=7)
    assert mpi_es.resume(run.folder, generations=2).config["restart_after"] == 7


def test_a_growing_population_resumes_bitwise_equal(train):
    settings = SPHERE | {"dim": 2, "restarts": 2, "sigma": 1, "population": 4}
    straight = train(settings, generations=10**4)
    assert straight.history["fitness"].shape[1] == 16
    part = train(settings, generations=int(straight.history["restarts"].argmax()))
    assert_bitwise_equal(mpi_es.resume(part.folder, generations=10**4), straight)
