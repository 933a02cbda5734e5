"""From the user's settings to a run's starting point."""

import numpy as np
import pytest

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.planning import planner
from mpi_es.strategies import STRATEGIES
from tests.training.support import CARTPOLE, SPHERE


@pytest.mark.parametrize("algo", STRATEGIES)
@pytest.mark.parametrize("episodes", [1, 2])
def test_an_unset_population_rises_to_fill_the_ranks(algo, episodes):
    config, _, notes, _ = planner.resolve_setup(
        parse(SPHERE | {"algo": algo, "episodes": episodes}), 257
    )
    assert 257 <= config.population * episodes < 257 + 2 * episodes
    assert f"to {config.population}, to keep 257 ranks busy" in notes[-1]


def test_a_specified_or_large_enough_population_stays():
    assert planner.resolve_setup(parse(SPHERE | {"population": 6}), 256).config.population == 6
    assert (
        planner.resolve_setup(parse(SPHERE), 8).config
        == planner.resolve_setup(parse(SPHERE), 1).config
    )


def test_an_id_without_a_version_is_resolved():
    config, _, notes, _ = planner.resolve_setup(parse(CARTPOLE | {"env": "CartPole"}))
    assert (config.env, notes) == (("CartPole-v1",), ["CartPole means CartPole-v1"])


def test_a_warm_start_takes_the_policy_to_another_strategy(train):
    first = train(CARTPOLE, algo="ars", policy="mlp", hidden=3, generations=30)
    second = train(warm_start=first.folder, preset="none", algo="snes", generations=1)
    assert (second.config["env"], second.config["hidden"]) == (["CartPole-v1"], [3])
    for name in ("parameters", "mean", "scale"):
        assert np.array_equal(second.array(f"state/origin/{name}"), first.array(f"policy/{name}"))
    assert np.array_equal(second.array("state/normaliser/scale"), first.array("policy/scale"))
    assert second.evaluation["mean_return"][0] > 3 * first.evaluation["mean_return"][0]

    for change, message in (
        ({"hidden": 4}, "keeps the policy's shape"),
        ({"env": "Pendulum-v1"}, "same spaces"),
        (SPHERE, "Match --dim"),
    ):
        with pytest.raises(mpi_es.UserError, match=message):
            train(change, warm_start=first.folder)


def test_a_warm_start_of_an_objective_outlives_its_source(train):
    first = train(SPHERE, generations=20)
    second = train(warm_start=first.path, algo="cem", generations=1)
    assert second.evaluation["mean_return"][0] == first.score
    first.path.unlink()
    assert mpi_es.resume(second.folder, generations=2).attrs["generations"] == 2


def test_a_warm_start_from_auto_keeps_it_unless_a_setting_needs_another_strategy(train):
    first = train(env="Hopper-v5", generations=1, eval_episodes=1, final_episodes=1)
    for flags, algo in (({}, "auto"), ({"steps": 9, "sigma": 1}, "auto"), ({"elite": 1}, "ars")):
        assert (
            planner.resolve_setup(parse({"warm_start": first.folder} | flags)).config.algo == algo
        )


def test_a_warm_start_takes_small_steps_without_heuristics_unless_they_are_specified(train):
    first = train(env="Hopper-v5", algo="ars", generations=1, eval_episodes=1, final_episodes=1)
    config = planner.resolve_setup(parse({"warm_start": first.folder})).config.to_dict()
    expected = {"sigma": 0.01, "learning_rate": 0.004, "toll": 0, "cheap_substeps": 0}
    assert {name: config[name] for name in expected} == expected
    specified = {"sigma": 0.5, "learning_rate": 0.5, "toll": 0.5, "cheap_substeps": 2}
    config = planner.resolve_setup(parse(specified | {"warm_start": first.folder})).config.to_dict()
    assert {name: config[name] for name in specified} == specified


@pytest.mark.slow
def test_a_warm_start_does_not_destroy_a_trained_hopper(train):
    trained = train(env="Hopper-v5")
    for seed in range(3):
        run = train(warm_start=trained.folder, seed=seed, generations=10)
        assert run.evaluation["mean_return"].min() > 1500
        assert run.score > 0.95 * trained.score
