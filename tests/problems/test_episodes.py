"""An episode depends on its parameters and seed alone, on either back end."""

import gymnasium
import numpy as np
import pytest

from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.policies.normaliser import Normaliser
from mpi_es.policies.policy import Policy
from mpi_es.problems import factory
from mpi_es.problems.backends import compiled
from mpi_es.problems.backends import gymnasium as gymnasium_backend
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.records import STEPS, Status
from mpi_es.tasks.randomization import RandomizationSample

RNN = {"policy": "rnn", "hidden": (4,)}


class SeedRewardEnv(gymnasium.Env):
    """The reward is the seed, or NaN for seed 13. Stores every action, and overwrites it."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        self.reward, self.actions = np.nan if seed == 13 else seed, []
        return np.ones(1), {}

    def step(self, action):
        assert all(np.isnan(previous) for previous in self.actions) and not np.isnan(action)
        self.actions.append(action)
        action[:] = np.nan
        return np.ones(1), self.reward, False, False, {}


def run_reference_episode(env, policy, seed):
    obs, _ = env.reset(seed=seed)
    policy.reset()
    observations, total, done = [], 0.0, False
    while not done:
        observations.append(obs)
        obs, reward, terminated, truncated, _ = env.step(policy(obs))
        total, done = total + reward, terminated or truncated
    return total, np.array(observations, np.float64)


@pytest.mark.parametrize("policy", [{}, {"policy": "mlp", "hidden": (8, 8)}, RNN])
@pytest.mark.parametrize("env_id", ["Hopper-v5", "CartPole-v1"])
def test_records_and_moments_match_a_reference_loop(create_problem, rollout, env_id, policy):
    problem = create_problem(env_id, rollout=rollout, **policy)
    assert problem.backend_name == ("compiled" if rollout == "auto" else "Gymnasium")
    records = problem.run_seeds([3, 4])
    policy = Policy(problem.policy_model, problem.parameters, *problem.normaliser)
    totals, observations = zip(
        *(run_reference_episode(gymnasium.make(env_id), policy, s) for s in (3, 4)), strict=True
    )
    np.testing.assert_allclose(
        records,
        np.transpose([totals, list(map(len, observations)), [Status.COMPLETED] * 2]),
        rtol=1e-7,
    )
    normaliser = Normaliser(problem.observation_size)
    normaliser.update(problem.moments)
    np.testing.assert_allclose(normaliser.state["mean"], np.concatenate(observations).mean(axis=0))


@pytest.mark.parametrize("env_id", ["Ant-v5", "Humanoid-v5", "Pusher-v5", "Acrobot-v1"])
def test_an_episode_does_not_depend_on_the_previous_one(create_problem, rollout, env_id):
    problem = create_problem(env_id, rollout=rollout, **RNN)
    problem.parameters *= 30
    first, _, repeated = problem.run_seeds([1, 2, 1], horizon=60)
    assert np.array_equal(first, repeated)


@pytest.mark.filterwarnings("ignore:builtin type:DeprecationWarning")
@pytest.mark.parametrize("env_id", ["LunarLander-v3", "BipedalWalker-v3"])
def test_a_box2d_episode_does_not_depend_on_previous_episodes(create_problem, env_id):
    problem = create_problem(env_id)
    problem.parameters *= 5
    seeds = list(range(6))
    forward, backward = (
        problem.run_seeds(seeds, horizon=150),
        problem.run_seeds(seeds[::-1], horizon=150),
    )
    assert np.array_equal(forward, backward[::-1])


def test_polling_and_cancellation_do_not_change_later_episodes(
    create_problem, rollout, monkeypatch
):
    uninterrupted = create_problem("Hopper-v5", rollout=rollout, **RNN)
    expected = uninterrupted.run_seeds([1, 2])
    monkeypatch.setattr(compiled, "POLL_SECONDS", 0)
    monkeypatch.setattr(gymnasium_backend, "POLL_SECONDS", 0)
    interrupted, polls = create_problem("Hopper-v5", rollout=rollout, **RNN), []
    with pytest.raises(ZeroDivisionError):
        interrupted.run_seeds([5, 6], poll=lambda: 1 / 0)
    interrupted.moments[:] = 0
    assert np.array_equal(interrupted.run_seeds([1, 2], poll=lambda: polls.append(1)), expected)
    assert np.array_equal(interrupted.moments, uninterrupted.moments)
    assert len(polls) > expected[:, STEPS].sum() / 2


def test_the_horizon_shortens_an_episode_and_never_lengthens_it(create_problem, rollout):
    problem = create_problem("Pendulum-v1", rollout=rollout)
    assert [problem.run_seeds([0], horizon=h)[0, STEPS] for h in (1, 50, 999)] == [1, 50, 200]


def test_a_nan_return_stays_out_of_the_normaliser(create_problem, register_environment):
    problem = create_problem(register_environment(SeedRewardEnv, max_episode_steps=5))
    np.testing.assert_array_equal(problem.run_seeds([2, 13]), [[10, 5, 0], [np.nan, 5, 0]])
    assert problem.moments[0] == 5


def test_an_invalid_state_ends_the_episode_as_diverged(
    create_problem, rollout, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    problem = create_problem("HalfCheetah-v5", rollout=rollout)
    nominal = problem.run_seeds([0], horizon=20)
    assert problem.run_seeds(
        [0], Task(0, RandomizationSample(factors=(("gear", 1e14),)))
    ).tolist() == [[0, 1, Status.DIVERGED]]
    assert np.array_equal(problem.run_seeds([0], horizon=20), nominal)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_approximate_physics_is_close_and_does_not_modify_exact_physics(create_problem):
    problem = create_problem("Hopper-v5")
    exact = problem.run_seeds([0], horizon=10)
    coarse, fine = (
        problem.run_seeds([0], Task(0, fidelity_key=n), horizon=10)[0, 0] for n in (2, 64)
    )
    assert 0 < abs(fine - exact[0, 0]) < abs(coarse - exact[0, 0]) < 0.2
    assert np.array_equal(problem.run_seeds([0], horizon=10), exact)


def test_as_many_rk4_steps_as_the_models_own_are_exact_physics(create_problem):
    problem = create_problem("Hopper-v5")
    exact = problem.run_seeds([0], horizon=30)
    equal_steps, fewer_steps = (
        problem.run_seeds([0], Task(0, fidelity_key=n, integrator="rk4"), horizon=30)
        for n in (16, 4)
    )
    assert np.array_equal(equal_steps, exact)
    assert not np.array_equal(fewer_steps, exact)


@pytest.mark.parametrize("name", ["Humanoid-v5", "HumanoidStandup-v5"])
def test_approximate_humanoid_observes_current_body_states(create_problem, name):
    problem = create_problem(name)
    task = Task(0, fidelity_key=2)
    problem.run_seeds([0], task, horizon=10)
    observations = problem.environments[0].get_backend(task).loop_state.obs
    env = problem.environments[0].env.unwrapped
    env.set_state(np.concatenate(([0, 0], observations[:22])), observations[22:45])
    bodies = np.concatenate((env.data.cinert[1:], env.data.cvel[1:]), axis=None)
    np.testing.assert_allclose(observations[45:253], bodies, atol=1e-9)


def test_approximate_reacher_observes_the_current_fingertip_position(create_problem):
    problem = create_problem("Reacher-v5")
    task = Task(0, fidelity_key=1)
    problem.run_seeds([0], task, horizon=10)
    observations = problem.environments[0].get_backend(task).loop_state.obs
    env = problem.environments[0].env.unwrapped
    env.set_state(
        np.concatenate((np.arctan2(observations[2:4], observations[:2]), observations[4:6])),
        np.zeros(4),
    )
    offset = env.get_body_com("fingertip") - env.get_body_com("target")
    np.testing.assert_allclose(observations[8:], offset[:2], atol=1e-9)


def test_any_split_of_a_batch_gives_the_same_records(create_problem):
    problem = create_problem("CartPole-v1", "CartPole-v0")
    members = np.random.default_rng(0).normal(size=(3, problem.dim))
    seeds = np.arange(12).reshape(3, 2, 2)
    batch = Batch(members.__getitem__, problem.get_tasks(), seeds, *problem.normaliser)
    expected = []
    for member, task, episode in np.ndindex(seeds.shape):
        problem.parameters = members[member]
        expected += problem.run_seeds([seeds[member, task, episode]], Task(task)).tolist()
    problem.moments[:] = 0
    for split_index in range(1, 12):
        parts = [
            problem.run_episodes(batch, *index_range, problem.moments, int)
            for index_range in ((0, split_index), (split_index, 12))
        ]
        assert np.concatenate(parts).tolist() == expected
    assert not problem.moments.any()


def test_environments_with_different_spaces_are_rejected():
    with pytest.raises(UserError, match="One policy cannot run in both"):
        factory.create_problem(Config(env=("Hopper-v5", "Swimmer-v5")))
