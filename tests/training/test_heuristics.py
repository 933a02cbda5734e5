"""Search heuristics change fitness, and never a score."""

import numpy as np
import objectives

from mpi_es.search.fitness import compute_reward_rates
from tests.training.support import CARTPOLE, SHORT, SPHERE


def test_the_horizon_grows_and_never_cuts_an_evaluation(train):
    run = train(
        CARTPOLE, algo="nes", horizon=2, horizon_growth=1.5
    )  # a pole takes eight steps to fall
    assert run.history["best_fitness"].tolist() == [2, 3, 5]
    assert run.evaluation["mean_return"].min() >= 8


def test_the_survival_bonus_is_removed_from_fitness_only(train):
    hopper = SHORT | {"env": "Hopper-v5", "algo": "nes", "generations": 1, "horizon": 5}
    whole, without = train(hopper), train(hopper, keep_bonus=0)
    np.testing.assert_allclose(whole.history["fitness"] - without.history["fitness"], 5)
    assert whole.evaluation["mean_return"][0] == without.evaluation["mean_return"][0]


def test_the_step_penalty_applies_to_fitness_only(train):
    plain, penalized = (train(CARTPOLE, generations=1, toll=toll) for toll in (0, 0.75))
    np.testing.assert_allclose(penalized.history["fitness"], plain.history["fitness"] / 4)
    assert penalized.evaluation["mean_return"][0] == plain.evaluation["mean_return"][0]


def test_reward_rates_ignore_losses_and_invalid_episodes():
    returns = np.array([[[6.0], [-5.0]], [[np.nan], [1.0]], [[2.0], [-np.inf]]])
    assert compute_reward_rates(returns, np.full_like(returns, 2)).tolist() == [2, 0]


def test_smoothing_scores_an_average_without_changing_the_search(train):
    settings = SPHERE | {"algo": "nes", "start": 3, "generations": 40}
    plain, before = train(settings), train(settings, smoothing=0.5, generations=39)
    after = train(settings, smoothing=0.5)
    state = after.arrays("state")
    np.testing.assert_array_equal(state["mean"], plain.arrays("state")["mean"])
    expected = (before.arrays("state")["smoothed/mean"] + state["mean"]) / 2
    np.testing.assert_allclose(state["smoothed/mean"], expected)
    assert after.evaluation["mean_return"][-1] == objectives.sphere(state["smoothed/mean"])


def test_a_stagnant_search_restarts_on_new_noise_and_keeps_its_best(train):
    run = train(SPHERE, algo="snes", start=5, sigma=1e-3, restart_after=4, generations=12)
    restarts, fitness = run.history["restarts"], run.history["fitness"]
    assert restarts.tolist() == [0] * 5 + [1] * 5 + [2] * 2
    assert run.history["sigma"][5] == run.history["sigma"][0]
    assert not np.array_equal(fitness[0], fitness[5])
    assert run.score >= run.evaluation["mean_return"].max()


def test_a_search_that_improves_does_not_restart(train):
    run = train(SPHERE, sigma=0.5, restart_after=15, generations=50)
    assert not run.history["restarts"].any()
