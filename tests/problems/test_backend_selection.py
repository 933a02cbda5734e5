"""The compiled back end is selected only where it gives Gymnasium's results."""

import itertools

import gymnasium
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from mpi_es.policies.network_model import NetworkModel
from mpi_es.tasks.environments import make_environment


def get_only_note(problem):
    assert problem.backend_name == "Gymnasium"
    (note,) = problem.notes
    return note


def test_a_supported_task_is_compiled_without_notes(create_problem):
    problem = create_problem("Hopper-v5", env_arg={"healthy_reward": 2})
    assert (problem.backend_name, problem.notes) == ("compiled", [])
    assert problem.get_survival_bonuses(problem.get_tasks()).tolist() == [2]


def test_a_v4_id_uses_gymnasium(create_problem):
    assert "no compiled implementation" in get_only_note(create_problem("Hopper-v4"))


def test_a_subclass_uses_gymnasium(create_problem, register_environment):
    env_id = register_environment(type("CartPoleSubclass", (CartPoleEnv,), {}), max_episode_steps=9)
    assert "no compiled implementation" in get_only_note(create_problem(env_id))


def test_an_unsupported_wrapper_uses_gymnasium(create_problem, register_environment):
    def make_wrapped_env():
        return gymnasium.wrappers.ClipReward(CartPoleEnv(), 0, 0.5)

    problem = create_problem(register_environment(make_wrapped_env, max_episode_steps=4))
    assert "ClipReward" in get_only_note(problem)
    assert problem.run_seeds([0]).tolist() == [[2, 4, 0]]


def test_an_unsupported_argument_uses_gymnasium(create_problem):
    assert "'width'" in get_only_note(create_problem("Hopper-v5", env_arg={"width": 64}))


def test_a_release_that_changes_a_reward_is_detected(create_problem, monkeypatch):
    hopper = type(make_environment("Hopper-v5", {}).unwrapped)
    monkeypatch.setattr(hopper, "control_cost", lambda self, action: 0.01)
    assert "differs in the reward" in get_only_note(create_problem("Hopper-v5"))


def test_a_release_that_renames_an_attribute_is_detected(create_problem, monkeypatch):
    original = CartPoleEnv.__init__

    def init_without_attribute(self):
        original(self)
        del self._sutton_barto_reward

    monkeypatch.setattr(CartPoleEnv, "__init__", init_without_attribute)
    monkeypatch.setattr(CartPoleEnv, "step", lambda self, _: (self.state, 1, True, False, {}))
    assert "release has changed it" in get_only_note(create_problem("CartPole-v1"))


@pytest.mark.parametrize("drift", [0, 1])
def test_an_environment_that_ignores_its_seed_is_reported(
    create_problem, register_environment, drift
):
    counter = itertools.count(0, drift)

    def make_drifting_env():
        return gymnasium.wrappers.TransformReward(CartPoleEnv(), lambda _: next(counter))

    notes = create_problem(register_environment(make_drifting_env, max_episode_steps=5)).notes
    assert ("two results for one seed" in notes[-1]) == bool(drift)


def test_the_normaliser_has_the_input_weights_and_the_observations_precision(create_problem):
    problem = create_problem("CartPole-v1", input_weights=(2.0, 3.0))
    normaliser = problem.create_normaliser()
    assert normaliser.state["scale"].tolist() == [2, 3, 0, 0]
    assert problem.policy_model.observation_epsilon.tolist() == [2.0**-23] * 4


def test_a_model_without_a_kernel_runs_as_python_on_gymnasium(create_problem, monkeypatch):
    expected = create_problem("CartPole-v1").run_seeds([0, 1])
    monkeypatch.setattr(NetworkModel, "action_kernel", None)
    problem = create_problem("CartPole-v1")
    assert "no compiled kernel" in get_only_note(problem)
    assert problem.run_seeds([0, 1]).tolist() == expected.tolist()


def test_the_move_scorer_gives_equal_records_on_both_back_ends(create_problem):
    settings = {
        "env_arg": {"height": 6, "features": "dellacherie"},
        "bias": False,
        "normalise": False,
    }
    records = {}
    for rollout in ("auto", "gymnasium"):
        problem = create_problem("Tetris-v0", rollout=rollout, **settings)
        problem.parameters[:] = [-1, 1, -1, -1, -4, -1]
        records[problem.backend_name] = problem.run_seeds([0, 1]).tolist()
    assert records["compiled"] == records["Gymnasium"]
    assert records["compiled"][0][0] > 0
