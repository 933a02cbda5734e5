"""A vector environment's records equal those of a plain Gymnasium loop."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
import vector_environments as inputs

from mpi_es.config.parsing import parse
from mpi_es.planning.planner import Planner
from mpi_es.policies.normaliser import create_moments
from mpi_es.policies.policy import Policy
from mpi_es.problems.batch import Batch, Task
from mpi_es.problems.factory import create_problem
from mpi_es.problems.records import METRICS, RETURN, STEPS
from mpi_es.seeds import Stream

MEMBER_COUNT, GRU = 6, "examples.recurrent_policy:GRU"
MODES = ["NextStep", "SameStep", "Disabled"]


def run_members(horizon=1000, stream=Stream.EVALUATION, collects_descriptors=False, **settings):
    """Return the records of random members, their observations' moments, and their policies."""
    config = Planner(parse({"preset": "none", "block_size": 8, **settings})).get_config()
    with closing(create_problem(config, collects_descriptors)) as problem:
        problem.prepare()
        size, rng = problem.observation_size, np.random.default_rng(0)
        parameters = rng.normal(
            0, 0.05 if config.policy == "cnn" else 1, (MEMBER_COUNT, problem.dim)
        )
        normaliser = np.full(size, 0.01), np.full(size, 2.0)
        seeds = np.arange(MEMBER_COUNT).reshape(-1, 1, 1)
        batch = Batch(parameters.__getitem__, [Task(0)], seeds, *normaliser, horizon, True)
        batch = batch._replace(stream=stream)
        moments = create_moments(size)
        records = problem.run_episodes(batch, 0, MEMBER_COUNT, moments, lambda: None)
    return records, moments, [Policy(problem.policy_model, x, *normaliser) for x in parameters]


def run_plain_episode(env, policy, seed, horizon=1000):
    """Return the rewards and the infos."""
    observation, steps, is_done = env.reset(seed=seed)[0], [], False
    while not is_done and len(steps) < horizon:
        observation, reward, terminated, truncated, info = env.step(policy(observation))
        steps.append((reward, info))
        is_done = terminated or truncated
    return zip(*steps, strict=True)


@pytest.mark.parametrize("horizon", [1000, 10])
@pytest.mark.parametrize("factory", ["create_wrapped", "create_sync"])
@pytest.mark.parametrize("mode", MODES)
def test_records_and_metrics_equal_a_plain_loop(factory, mode, horizon):
    metrics = ["tilt:sum", "tilt:max", "tilt:last", "pushes:sum", "pushes:mean", "position:mean"]
    settings = {"env": f"vector_environments:{factory}", "env_arg": {"mode": mode}}
    records, _, policies = run_members(horizon, metrics=metrics, **settings)
    assert len(set(records[:, STEPS])) > 1
    for seed, (record, policy) in enumerate(zip(records, policies, strict=True)):
        rewards, infos = run_plain_episode(inputs.ReportingCartPole(), policy, seed, horizon)
        tilts, push_count = [x["tilt"] for x in infos], sum("pushes" in x for x in infos)
        expected = [sum(rewards), len(rewards), 0, sum(tilts), max(tilts), tilts[-1], push_count]
        expected += [1 if push_count else np.nan, *np.mean([x["position"] for x in infos], axis=0)]
        np.testing.assert_allclose(record, [*expected, infos[-1].get("is_success", np.nan)], 1e-12)


@pytest.mark.parametrize("mode", MODES)
def test_descriptors_come_from_the_last_step(mode):
    settings = {"env": "vector_environments:create_wrapped", "env_arg": {"mode": mode}}
    records, _, policies = run_members(collects_descriptors=True, **settings)
    for seed, policy in enumerate(policies):
        _, infos = run_plain_episode(inputs.ReportingCartPole(), policy, seed)
        np.testing.assert_array_equal(records[seed, METRICS:], infos[-1]["descriptor"])


@pytest.mark.parametrize("factory", ["create_wrapped", "create_async"])
@pytest.mark.parametrize("policy", ["mlp", "rnn"])
def test_records_and_moments_are_bitwise_equal_to_the_gymnasium_back_end(factory, policy):
    actual = run_members(env=f"vector_environments:{factory}", policy=policy)
    expected = run_members(env="vector_environments:ReportingCartPole", policy=policy)
    np.testing.assert_array_equal(actual[0], expected[0])
    np.testing.assert_array_equal(actual[1], expected[1])


@pytest.mark.parametrize(
    ("policy", "bias"),
    [("linear", False), ("mlp", True), ("rnn", True), ("cnn", True), (GRU, True)],
)
def test_members_of_every_policy_kind_earn_the_return_of_a_plain_loop(policy, bias):
    arguments = {"has_image": policy == "cnn"}
    settings = {"env": "vector_environments:create_structured", "env_arg": arguments}
    records, _, policies = run_members(stream=Stream.SEARCH, policy=policy, bias=bias, **settings)
    assert len(set(records[:, STEPS])) > 2
    for seed, member in enumerate(policies):
        rewards, _ = run_plain_episode(inputs.Structured(**arguments), member, seed)
        assert records[seed, RETURN] == pytest.approx(sum(rewards), rel=1e-4)


def run_first_episodes(env, policies, convert_actions=np.asarray):
    """Return each row's return. The rows after the policies' take their first action."""
    observations, returns = env.reset(seed=0)[0], np.zeros(len(policies))
    is_running = np.ones(len(policies), bool)
    while is_running.any():
        actions = [policy(np.asarray(x)) for policy, x in zip(policies, observations, strict=False)]
        actions += actions[:1] * (env.num_envs - len(actions))
        observations, *columns, _ = env.step(convert_actions(np.array(actions)))
        rewards, terminations, truncations = (np.asarray(x)[: len(policies)] for x in columns)
        returns += rewards * is_running
        is_running &= ~(terminations | truncations)
    return returns


@pytest.mark.parametrize(
    "settings",
    [{"env": "CartPole-v1", "rollout": "vector"}, {"env": "vector_environments:create_torch"}],
)
def test_an_environment_with_one_seed_gets_that_of_the_first_episode(settings):
    records, _, policies = run_members(**settings)
    expected = run_first_episodes(gymnasium.make_vec("CartPole-v1", 8), policies)
    np.testing.assert_array_equal(records[:, RETURN], expected)


def test_a_pytorch_simulator_gets_tensors_and_reports_metrics():
    import torch

    from examples.torch_simulator import Quadrotors

    settings = {"env": Quadrotors, "env_arg": {"max_episode_steps": 1}, "metrics": ["distance"]}
    records, _, policies = run_members(**settings)
    expected = run_first_episodes(Quadrotors(8, 1), policies, torch.from_numpy)
    np.testing.assert_array_equal(records[:, RETURN], expected)
    np.testing.assert_allclose(np.exp(-records[:, METRICS]), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_tensors_may_have_any_precision_a_gradient_and_an_extra_axis(dtype):
    import torch

    class TensorTargets(inputs.Targets):
        def reset(self, **arguments):
            return torch.tensor(super().reset(**arguments)[0], requires_grad=True), {}

        def step(self, actions):
            *arrays, _ = super().step(actions.numpy())
            options = {"dtype": getattr(torch, dtype), "requires_grad": True}
            return *(torch.tensor(x, **options).view(-1, 1) for x in arrays), None

    actual, expected = (run_members(env=x)[0] for x in (TensorTargets, inputs.Targets))
    np.testing.assert_allclose(actual, expected, atol=0.1)


def test_a_jax_simulator_has_no_autoreset_left_from_its_previous_block():
    from jax_simulator import create_points

    config = Planner(parse({"env": create_points, "block_size": 2})).get_config()
    with closing(create_problem(config)) as problem:
        problem.prepare()
        assert problem.is_repeatable
        normaliser, parameters = (np.zeros(1), np.ones(1)), np.ones((2, problem.dim))
        batch = Batch(parameters.__getitem__, [Task(0)], np.zeros((2, 1, 1), int), *normaliser)
        blocks = [problem.run_episodes(batch, 0, 2, create_moments(0), list) for _ in range(2)]
    policies = [Policy(problem.policy_model, x, *normaliser) for x in parameters]
    expected = run_first_episodes(create_points(2), policies)
    for records in blocks:
        np.testing.assert_allclose(records[:, RETURN], expected, rtol=1e-5)


def test_a_simulator_without_autoreset_or_reset_masks_keeps_its_running_episodes():
    actual, expected = (
        run_members(env=f"vector_environments:{name}")[0] for name in ("MaskIgnoring", "Targets")
    )
    assert len(set(actual[:, STEPS])) > 2
    np.testing.assert_array_equal(actual, expected)


def test_finished_episodes_are_not_stepped_where_they_can_be_skipped(monkeypatch):
    records, *_ = run_members(env="vector_environments:Pool")
    assert len(set(records[:, STEPS])) > 2
    assert inputs.Pool.instances[-1].step_count == records[:, STEPS].sum()

    def create_sync(num_envs):
        monkeypatch.setattr(inputs.ReportingCartPole, "step_count", 0)
        return inputs.create_sync(num_envs)

    records, *_ = run_members(env=create_sync)
    assert inputs.ReportingCartPole.step_count == records[:, STEPS].sum()


@pytest.mark.slow
def test_ale_gets_one_seed_per_episode():
    arguments = {"max_num_frames_per_episode": 600, "img_height": 20, "img_width": 20}
    name = "ale_py:ALE/Breakout-v5"
    settings = {"rollout": "vector", "env_arg": arguments, "block_size": MEMBER_COUNT}
    records, _, policies = run_members(env=name, **settings)
    assert records[:, RETURN].any()
    env = gymnasium.make_vec(name, MEMBER_COUNT, **arguments)  # its seed 0 means 0, 1, 2...
    np.testing.assert_array_equal(records[:, RETURN], run_first_episodes(env, policies))
