"""The compiled MuJoCo tasks agree with Gymnasium, step by step."""

import inspect

import gymnasium
import pytest

from mpi_es.config.metric_values import REDUCTIONS
from mpi_es.policies.network_model import NetworkModel
from mpi_es.problems.backends.checks import find_first_difference
from mpi_es.problems.backends.compiled import CompiledBackend
from mpi_es.problems.backends.info import measure_info_sizes
from mpi_es.problems.metrics import Metric, MetricLayout
from mpi_es.tasks.compiled import create_simulator
from mpi_es.tasks.environments import get_step_limit, make_environment

START = {"frame_skip": 3, "reset_noise_scale": 0.03}
WITH_POSITION = {"exclude_current_positions_from_observation": False}
LOCOMOTION = {**START, **WITH_POSITION, "forward_reward_weight": 2.5, "ctrl_cost_weight": 0.3}
HEALTH = {"healthy_reward": 0.4, "terminate_when_unhealthy": False}
WALKER = {**LOCOMOTION, **HEALTH, "healthy_z_range": (1.1, 1.3), "healthy_angle_range": (-0.1, 0.3)}
EXCLUDED = {
    f"include_{name}_in_observation": False
    for name in ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")
}
NONDEFAULT_ARGUMENTS = {
    "Ant-v5": {
        **LOCOMOTION,
        **HEALTH,
        "healthy_z_range": (0.5, 0.7),
        "contact_cost_weight": 0.01,
        "contact_force_range": (-2, 5),
        "main_body": "aux_1",
        "include_cfrc_ext_in_observation": False,
    },
    "HalfCheetah-v5": LOCOMOTION,
    "Hopper-v5": {**WALKER, "healthy_state_range": (-4, 3)},
    "Humanoid-v5": {
        **LOCOMOTION,
        **HEALTH,
        **EXCLUDED,
        "healthy_z_range": (1.2, 1.39),
        "contact_cost_weight": 1e-5,
        "contact_cost_range": (0.1, 2),
    },
    "HumanoidStandup-v5": {
        **START,
        **WITH_POSITION,
        **EXCLUDED,
        "uph_cost_weight": 2,
        "ctrl_cost_weight": 0.3,
        "impact_cost_weight": 1e-5,
        "impact_cost_range": (0.1, 2),
    },
    "InvertedDoublePendulum-v5": {**START, "healthy_reward": 3},
    "InvertedPendulum-v5": START,
    "Pusher-v5": {
        "frame_skip": 3,
        "reward_near_weight": 2,
        "reward_dist_weight": 3,
        "reward_control_weight": 4,
    },
    "Reacher-v5": {"frame_skip": 3, "reward_dist_weight": 3, "reward_control_weight": 4},
    "Swimmer-v5": LOCOMOTION,
    "Walker2d-v5": WALKER,
}
HALF_EXCLUDED = dict.fromkeys(list(EXCLUDED)[::2], False)


def find_difference(
    env_id, compiled_arguments, gymnasium_arguments, seed_count=3, step_count=120, has_metrics=False
):
    """The compiled task and the Gymnasium environment use separate models here."""
    compiled_env = make_environment(env_id, compiled_arguments)
    policy_model = NetworkModel(
        "linear", (), True, compiled_env.observation_space, compiled_env.action_space
    )
    env = gymnasium.make(env_id, **gymnasium_arguments)
    env.reset(seed=0)
    sizes = measure_info_sizes(env.step(env.action_space.low)[4]) if has_metrics else {}
    layout = MetricLayout(Metric(key, x, size) for key, size in sizes.items() for x in REDUCTIONS)
    backend = CompiledBackend(
        create_simulator(compiled_env), policy_model, get_step_limit(compiled_env), layout
    )
    differences = (
        find_first_difference(env, backend, policy_model, seed, step_count)
        for seed in range(seed_count)
    )
    return next(filter(None, differences), None)


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        *((env_id, {}) for env_id in NONDEFAULT_ARGUMENTS),
        *NONDEFAULT_ARGUMENTS.items(),
        ("Humanoid-v5", HALF_EXCLUDED),
        ("Hopper-v5", {"healthy_state_range": (-2, 2)}),
        ("Ant-v5", {"healthy_z_range": (0.5, 0.9), "contact_force_range": (-2, 5)}),
        ("Swimmer-v5", {"max_episode_steps": 7}),
    ],
)
def test_every_step_agrees(env_id, arguments):
    assert find_difference(env_id, arguments, arguments) is None


@pytest.mark.parametrize(
    "env_id",
    [
        pytest.param(x, marks=() if x == "Hopper-v5" else pytest.mark.slow)
        for x in NONDEFAULT_ARGUMENTS
    ],
)
def test_every_info_key_agrees(env_id):
    for arguments in ({}, NONDEFAULT_ARGUMENTS[env_id]):
        assert find_difference(env_id, arguments, arguments, has_metrics=True) is None


@pytest.mark.slow
@pytest.mark.parametrize("env_id", NONDEFAULT_ARGUMENTS)
def test_whole_episodes_agree(env_id):
    assert find_difference(env_id, {}, {}, seed_count=10, step_count=1000) is None


@pytest.mark.parametrize("env_id", NONDEFAULT_ARGUMENTS)
def test_nondefault_arguments_cover_the_constructor(env_id):
    names = set(inspect.signature(type(make_environment(env_id, {}).unwrapped)).parameters)
    assert names - {"xml_file", "default_camera_config", "kwargs"} == set(
        NONDEFAULT_ARGUMENTS[env_id]
    )


@pytest.mark.parametrize(
    ("gymnasium_arguments", "expected"),
    [
        ({"reset_noise_scale": 0.0051}, "the first observation"),
        (WITH_POSITION, "the first observation"),
        ({"frame_skip": 5}, "the observation at step 1"),
        ({"healthy_reward": 1.001}, "the reward at step 1"),
        ({"terminate_when_unhealthy": False}, "the end of the episode"),
        ({"max_episode_steps": 2}, "the end of the episode at step 2"),
    ],
)
def test_comparison_finds_each_kind_of_difference(gymnasium_arguments, expected):
    assert expected in find_difference("Hopper-v5", {}, gymnasium_arguments)
