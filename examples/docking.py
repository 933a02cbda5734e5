"""A plain Gymnasium environment: bring a drifting spacecraft to rest at the origin.

python -m mpi_es --env examples.docking:Docking-v0 --algo cmaes --episodes 4 --target 35
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit, TransformObservation

DT = 0.2


class Docking(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, thrust: float = 1.0) -> None:
        self.thrust = thrust

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2)
        self.velocity = self.np_random.uniform(-0.3, 0.3, 2)
        return np.concatenate((self.position, self.velocity)), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.velocity += DT * self.thrust * action
        self.position += DT * self.velocity
        reward = float(np.exp(-2 * np.linalg.norm(self.position)))
        observation = np.concatenate((self.position, self.velocity))
        return observation, reward, False, False, {"descriptor": self.position.copy()}


def make_noisy_docking(noise: float = 0.05) -> gymnasium.Env:
    env = TimeLimit(Docking(), 50)
    return TransformObservation(env, lambda x: x + env.np_random.normal(0, noise, 4), None)


gymnasium.register("Docking-v0", Docking, max_episode_steps=50)
