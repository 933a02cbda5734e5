"""Policies against a NumPy reference implementation."""

import pickle

import numpy as np
import pytest
from gymnasium import spaces

from mpi_es.errors import UserError
from mpi_es.policies.network_model import NetworkModel
from mpi_es.policies.policy import Policy

OBSERVATIONS = spaces.Box(-np.inf, np.inf, (7,), np.float64)
ACTIONS = spaces.Box(-np.inf, np.inf, (3,), np.float64)
SHAPES = [("linear", ()), ("mlp", (5,)), ("mlp", (64, 33)), ("rnn", (6,)), ("rnn", (9, 4))]


def create_random_policy(kind, hidden, bias=True, actions=ACTIONS):
    rng = np.random.default_rng(0)
    policy_model = NetworkModel(kind, hidden, bias, OBSERVATIONS, actions)
    parameters = rng.normal(0, 0.4, policy_model.dim)
    return Policy(policy_model, parameters, rng.normal(size=7), rng.uniform(0.5, 2, 7))


def compute_expected_outputs(policy, observations):
    *hidden, (weights, biases) = policy.policy_model.split_layers(policy.parameters)
    memory = np.zeros(policy.policy_model.hidden_state_size)
    for obs in observations:
        x = np.concatenate((memory, np.clip((obs - policy.mean) * policy.scale, -10, 10)))
        for depth, (w, b) in enumerate(hidden):
            x = np.tanh(x @ w + b)
            if depth == 0 and len(memory):
                memory = x
        yield x @ weights + biases


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("kind", "hidden"), SHAPES)
def test_actions_match_the_reference_in_every_episode(kind, hidden, bias):
    policy = create_random_policy(kind, hidden, bias)
    observations = np.random.default_rng(1).normal(0, 5, (12, 7))
    for _ in range(2):
        policy.reset()
        actions = [policy(obs) for obs in observations]
        np.testing.assert_allclose(
            actions, list(compute_expected_outputs(policy, observations)), atol=1e-12
        )


def test_tanh_is_accurate_from_tiny_to_huge_inputs():
    scalar_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    policy = Policy(
        NetworkModel("mlp", (1,), False, scalar_space, scalar_space), np.ones(2), [0], [1]
    )
    magnitudes = [0, np.inf, *np.logspace(-200, 200, 41), *np.linspace(0, 25, 500)]
    for x in [*magnitudes, *np.negative(magnitudes)]:
        policy.parameters[0] = x
        assert policy([1.0])[0] == pytest.approx(np.tanh(x), rel=1e-14, abs=0)


def test_a_bounded_action_spans_its_range_and_a_discrete_one_is_the_argmax():
    obs = np.random.default_rng(2).normal(size=(30, 7))
    low, high = np.array([0.0, -3, 2]), np.array([10.0, 1, 2.5])
    policy = create_random_policy("linear", (), actions=spaces.Box(low, high, dtype=np.float64))
    outputs = np.array(list(compute_expected_outputs(policy, obs)))
    expected = low + (high - low) * (np.clip(outputs, -1, 1) + 1) / 2
    np.testing.assert_allclose([policy(x) for x in obs], expected, atol=1e-12)
    policy = create_random_policy("linear", (), actions=spaces.Discrete(3, start=-1))
    assert [policy(x) for x in obs] == list(outputs.argmax(axis=1) - 1)


@pytest.mark.parametrize(("kind", "hidden"), SHAPES)
def test_an_initial_policy_outputs_zero(kind, hidden):
    policy = create_random_policy(kind, hidden)
    policy.parameters[:] = policy.policy_model.create_initial_parameters(np.random.default_rng(0))
    assert not policy(np.ones(7)).any()
    assert policy.parameters.any() == bool(hidden)


def test_each_action_is_a_new_array():
    policy = create_random_policy("linear", ())
    first_action = policy(np.ones(7))
    expected = first_action.copy()
    policy(np.zeros(7))[:] = np.nan
    assert np.array_equal(first_action, expected)
    assert np.array_equal(policy(np.ones(7)), expected)


def test_a_used_policy_can_be_pickled():
    policy = create_random_policy("mlp", (5,))
    action = policy(np.ones(7))
    assert np.array_equal(pickle.loads(pickle.dumps(policy))(np.ones(7)), action)


def test_arrays_of_the_wrong_size_are_rejected():
    policy = create_random_policy("linear", ())
    with pytest.raises(ValueError, match=r"expected parameters.shape == \(24,\), got \(23,\)"):
        Policy(policy.policy_model, policy.parameters[1:], policy.mean, policy.scale)


@pytest.mark.parametrize(
    "observation", [np.ones(6), np.ones(1), 1.0, [1.0], None, np.ones((7, 7)), "text"]
)
def test_an_observation_is_never_broadcast(observation):
    with pytest.raises(UserError, match=r"expected an observation of shape \(7,\), got"):
        create_random_policy("linear", ())(observation)


def test_lists_and_axes_of_length_one_are_accepted():
    policy, observation = create_random_policy("linear", ()), np.arange(7.0)
    for variant in (observation.tolist(), observation[None], observation[:, None]):
        assert np.array_equal(policy(variant), policy(observation))


def test_a_nan_input_and_a_disabled_infinite_input_count_as_the_mean():
    policy = create_random_policy("linear", ())
    policy.scale[1] = 0
    observation = np.array([np.nan, np.inf, 1, 2, 3, 4, 5])
    expected = policy(np.where(np.isfinite(observation), observation, policy.mean))
    assert np.array_equal(policy(observation), expected)
