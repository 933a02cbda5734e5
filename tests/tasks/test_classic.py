"""The compiled classic control tasks are bitwise equal to Gymnasium's."""

import functools

import gymnasium as gym
import numba
import numpy as np
import pytest

from mpi_es.tasks.classic import acrobot, cartpole, mountain_car, mountain_car_continuous, pendulum

# For each task: its module, and a controller with outputs in [-1, 1] that reaches its state limits.
TASKS = {
    "CartPole-v1": (cartpole, lambda obs: np.sign(obs[2] + obs[3] + 0.1)),
    "Pendulum-v1": (pendulum, lambda obs: np.sign(obs[2])),
    "Acrobot-v1": (acrobot, lambda obs: -np.sign(obs[4])),
    "MountainCar-v0": (mountain_car, lambda obs: np.sign(obs[1])),
    "MountainCarContinuous-v0": (mountain_car_continuous, lambda obs: np.sign(obs[1])),
}
MODIFIED_ACROBOT = {
    "LINK_MASS_1": 0.9,
    "LINK_MASS_2": 1.1,
    "LINK_LENGTH_1": 0.8,
    "LINK_COM_POS_1": 0.45,
    "LINK_COM_POS_2": 0.6,
    "LINK_MOI": 0.7,
    "AVAIL_TORQUE": [-3, 0, 3],
    "MAX_VEL_1": 4.0,
    "MAX_VEL_2": 6.0,
}
CASES = [
    *[(name, {}, {}) for name in TASKS],
    ("CartPole-v1", {"sutton_barto_reward": True}, {}),
    ("CartPole-v1", {}, {"kinematics_integrator": "semi-implicit", "length": 0.7, "tau": 0.03}),
    ("Pendulum-v1", {"g": 4}, {}),
    ("Pendulum-v1", {"g": 9.81}, {"m": 0.7, "l": 1.3}),
    ("Acrobot-v1", {}, {"book_or_nips": "nips"}),
    ("Acrobot-v1", {}, MODIFIED_ACROBOT),
    ("MountainCar-v0", {"goal_velocity": 0.03}, {}),
    ("MountainCar-v0", {}, {"force": 0.003, "goal_position": 0.6, "max_speed": 0.05}),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.04}, {}),
    ("MountainCarContinuous-v0", {}, {"power": 0.003, "goal_position": 0.6, "max_speed": 0.05}),
]

compile_function = functools.cache(numba.njit(error_model="numpy"))


def make_environment(name, arguments, attributes):
    env = gym.make(name, **arguments).unwrapped
    vars(env).update(attributes)
    return env


def create_action(space, throttle):
    if isinstance(space, gym.spaces.Discrete):
        return round((throttle + 1) / 2 * (space.n - 1))
    return (throttle * space.high).astype(np.float32)


def compare_with_gymnasium(name, arguments, attributes, episodes):
    module, controller = TASKS[name]
    env = make_environment(name, arguments, attributes)
    task = module.create_simulator(make_environment(name, arguments, attributes))
    begin, step = compile_function(task.begin), compile_function(task.step)
    obs = np.empty(env.observation_space.shape)
    rng = np.random.default_rng(0)
    termination_count = 0
    for seed in range(episodes):
        begin(task.sim, task.sample_start(seed), obs)
        assert obs.tolist() == env.reset(seed=seed)[0].tolist()
        for _ in range(400):
            is_random = rng.random() < seed % 4 / 3
            action = create_action(
                env.action_space, rng.uniform(-1, 1) if is_random else controller(obs)
            )
            expected, reward, terminated, _, _ = env.step(action)
            assert step(task.sim, np.array(action, float, ndmin=1), obs) == (reward, terminated)
            assert obs.tolist() == expected.tolist()
            assert task.sim.state.tolist() == list(map(float, env.state))
            if terminated:
                termination_count += 1
                break
    assert termination_count > 0 or name == "Pendulum-v1"


@pytest.mark.parametrize(("name", "arguments", "attributes"), CASES)
def test_every_step_matches_gymnasium(name, arguments, attributes):
    compare_with_gymnasium(name, arguments, attributes, episodes=8)


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_rare_roundings_match_gymnasium(name):
    compare_with_gymnasium(name, {}, {}, episodes=300)


@pytest.mark.parametrize(("name", "arguments", "attributes"), CASES[len(TASKS) :])
def test_arguments_are_declared_and_share_the_compiled_code(name, arguments, attributes):
    module, _ = TASKS[name]
    default_task = module.create_simulator(make_environment(name, {}, {}))
    modified_task = module.create_simulator(make_environment(name, arguments, attributes))
    assert set(arguments) <= default_task.arguments
    assert numba.typeof(default_task.sim) == numba.typeof(modified_task.sim)
