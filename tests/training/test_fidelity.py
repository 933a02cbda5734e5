"""Approximate physics in a search, and changes of the fidelity level."""

import gymnasium
import numpy as np
import pytest

import mpi_es
from mpi_es.config.parsing import parse
from mpi_es.planning.planner import resolve_setup
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.records import RETURN
from mpi_es.search.fidelity import MAX_MISMATCHES, FidelityController
from mpi_es.training.scoring import evaluate_runs
from tests.training.support import PENDULUM, SHORT, assert_bitwise_equal

FROZEN_SEARCH = {"sigma": 1e-6, "learning_rate": 1e-9}


def create_controller(env, **settings):
    setup = resolve_setup(
        parse({"env": env, "preset": "none", "target": 1000} | settings)
    ).prepare()
    return FidelityController(setup.config, setup.problem)


def compare_repeatedly(controller, approximate, exact):
    for _ in range(MAX_MISMATCHES):
        controller.compare(np.array(approximate, float), np.array(exact, float), threshold=1000)
    return controller.level.key, "euler" if controller.level.is_coarse else "rk4"


@pytest.mark.parametrize(
    ("score", "episode_count", "expected_level"), [(900, 15, 1), (900, 16, 2), (800, 32, 1)]
)
def test_one_precise_mismatch_near_the_target_refines_the_level(
    score, episode_count, expected_level
):
    controller = create_controller("Hopper-v5", cheap_substeps=1)
    controller.compare(np.full(episode_count, float(score)), np.full(episode_count, 400.0), 1000)
    assert controller.level.key == expected_level


@pytest.mark.parametrize(
    ("approximate", "exact", "tolerance", "is_mismatch"),
    [
        ([790], [700], 0.2, False),
        ([900], [700], 0.2, True),
        ([900], [400], 0.7, False),
        ([1010], [980], 0.7, True),
        ([600], [990], 0.2, False),
        ([400], [990], 0.2, True),
        ([1005], [990], 0.005, True),
        ([np.inf], [990], 0.2, True),
        ([1010] * 4, [1010, 1010, 1010, 10], 0.2, True),
    ],
)
def test_overestimate_tolerance_is_tighter_than_underestimate_tolerance(
    approximate, exact, tolerance, is_mismatch
):
    controller = create_controller("Hopper-v5", cheap_substeps=1, cheap_tolerance=tolerance)
    assert compare_repeatedly(controller, approximate, exact)[0] == 1 + is_mismatch


@pytest.mark.parametrize(
    ("approximate", "exact", "is_mismatch"),
    [
        ([1010] * 4, [1010, 1010, 10, 10], False),
        ([1010] * 4, [1010, 10, 10, 10], True),
        ([100, 200, 800, 900], [50, 100, 400, 450], True),
    ],
)
def test_a_fine_level_tolerates_gaps_within_the_noise(approximate, exact, is_mismatch):
    controller = create_controller("Hopper-v5", cheap_substeps=1, rk4_substeps=1)
    controller.leave_coarse_levels()
    assert compare_repeatedly(controller, approximate, exact)[0] == (0 if is_mismatch else 4)


@pytest.mark.parametrize(
    ("rk4_substeps", "levels"),
    [(0, [(4, "euler"), (8, "euler")]), (2, [(8, "rk4")]), (3, [])],  # exact costs 20
)
def test_mismatches_lead_to_the_next_level(rk4_substeps, levels):
    controller = create_controller("Humanoid-v5", cheap_substeps=2, rk4_substeps=rk4_substeps)
    assert [compare_repeatedly(controller, [900], [100]) for _ in levels] == levels
    assert compare_repeatedly(controller, [900], [100])[0] == 0


@pytest.mark.parametrize(("rk4_substeps", "words"), [(0, "exact physics"), (1, "1 RK4 step per")])
def test_stagnation_ends_the_coarse_levels(train, rk4_substeps, words):
    settings = SHORT | FROZEN_SEARCH | {"env": "Hopper-v5", "horizon": 5, "generations": 8}
    settings |= {"cheap_substeps": 1, "rk4_substeps": rk4_substeps, "refine_after": 2}
    run = train(settings)
    assert run.history["cheap_substeps"].tolist() == [1] * 3 + [4 * rk4_substeps] * 5
    assert any(words in note for note in run.attrs["notes"])
    assert_bitwise_equal(run, mpi_es.resume(train(settings, generations=4).folder, generations=8))


def test_refinement_precedes_a_restart(train):
    settings = SHORT | FROZEN_SEARCH | {"env": "Hopper-v5", "horizon": 5, "generations": 7}
    history = train(settings, cheap_substeps=1, refine_after=2, restart_after=2).history
    assert history["cheap_substeps"].tolist() == [1, 1, 1, 0, 0, 0, 1]


def test_rk4_steps_that_are_no_finer_are_ignored():
    setup = resolve_setup(parse({"env": "Hopper-v5", "cheap_substeps": 4, "rk4_substeps": 1}))
    assert [level.key for level in setup.prepare().problem.fidelity_levels] == [4, 0]
    assert "--rk4-substeps is ignored" in setup.notes[0]


def test_integrators_alternate(train):
    frozen = {"env": "Hopper-v5", "cheap_substeps": 1, "normalise": False, "learning_rate": 1e-300}
    both, euler, discrete = (
        train(SHORT | frozen, cheap_integrators=names).history["fitness"]
        for names in ("euler discrete", "euler", "discrete")
    )
    assert not np.allclose(euler, discrete)
    np.testing.assert_allclose(both, [euler[0], discrete[1], euler[2]])


@pytest.mark.parametrize("error", [0, 1000])
def test_approximate_physics_ends_only_if_it_is_inaccurate(train, monkeypatch, error):
    run_episodes = ControlProblem.run_episodes

    def overestimate(self, batch, *arguments):
        results = run_episodes(self, batch, *arguments)
        results[:, RETURN] += error * bool(batch.tasks[0].fidelity_key)
        return results

    monkeypatch.setattr(ControlProblem, "run_episodes", overestimate)
    frozen = FROZEN_SEARCH | {"population": 64, "eval_episodes": 2}
    settings = PENDULUM | frozen | {"cheap_substeps": 1, "generations": 40, "target": 500}
    run = train(settings)
    substeps = run.history["cheap_substeps"]
    assert (substeps[0], substeps[-1]) == (1, 0 if error else 1)
    assert run.attrs["stop_reason"] == "generations"
    assert run.evaluation["mean_return"].max() < 500

    if error:
        run = train(settings, restart_after=20, generations=60)
        restarted = run.history["restarts"].argmax()
        assert run.history["cheap_substeps"][restarted - 1 : restarted + 1].tolist() == [0, 1]


@pytest.mark.parametrize("conflict", [{"physics": "exact"}, {"vary": "mass=1:2"}])
def test_disabled_approximate_physics_is_reported(train, capsys, conflict):
    run = train(PENDULUM | conflict, cheap_substeps=1)
    assert not run.history["cheap_substeps"].any()
    assert "the search is exact" in capsys.readouterr().out


@pytest.mark.parametrize("target", [None, 10**5])
def test_a_late_mismatch_is_acted_on_promptly_and_resets_stagnation(train, monkeypatch, target):
    run_episodes, is_exploited = ControlProblem.run_episodes, []

    class StartExploit(mpi_es.Callback):
        def on_generation(self, record):
            is_exploited[:] = [True] * (record["generation"] >= 40)

    def overestimate(self, batch, *arguments):
        results = run_episodes(self, batch, *arguments)
        results[:, RETURN] += 10**4 * bool(batch.tasks[0].fidelity_key and is_exploited)
        return results

    monkeypatch.setattr(ControlProblem, "run_episodes", overestimate)
    settings = PENDULUM | FROZEN_SEARCH | {"population": 64, "eval_episodes": 1, "target": target}
    run = train(settings, cheap_substeps=1, generations=60, callbacks=[StartExploit()])
    levels = run.history["cheap_substeps"]
    assert levels[:40].tolist() == [1] * 40 and levels[50] != 1
    assert run.array("state/stall/record") < 1000  # on the exploited level it was 10,000


def test_eval_in_another_simulator_ignores_the_runs_approximate_physics(train, register):
    run = train(PENDULUM, cheap_substeps=1)

    class ConstantEnv(gymnasium.Env):
        observation_space = run.policy().policy_model.observation_space
        action_space = run.policy().policy_model.action_space

        def reset(self, *, seed=None, options=None):
            return np.zeros(4), {}

        def step(self, action):
            return np.zeros(4), 7.0, True, False, {}

    env = register("Constant-v0", ConstantEnv, max_episode_steps=1)
    assert evaluate_runs([run.folder], {"env": (env,), "episodes": 2})[0]["score"] == 7
