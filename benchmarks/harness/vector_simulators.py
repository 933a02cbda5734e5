"""Factories of batched simulators, each on one thread."""

import gymnasium
from gymnasium.vector import VectorEnv


def create_cartpole(num_envs: int) -> VectorEnv:
    return gymnasium.make_vec("CartPole-v1", num_envs)


def create_lunar_lander(num_envs: int) -> VectorEnv:
    return _create_pool("LunarLander-v3", num_envs)


def create_reacher(num_envs: int) -> VectorEnv:
    return _create_pool("ReacherEasy-v1", num_envs)


def create_pong(num_envs: int) -> VectorEnv:
    return gymnasium.make_vec("ale_py:ALE/Pong-v5", num_envs, num_threads=1)


def create_quadrotors(num_envs: int) -> VectorEnv:
    from examples.torch_simulator import Quadrotors

    return Quadrotors(num_envs)


def _create_pool(task: str, num_envs: int) -> VectorEnv:
    import envpool

    return envpool.make_gymnasium(task, num_envs=num_envs, num_threads=1)
