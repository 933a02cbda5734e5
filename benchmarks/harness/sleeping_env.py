"""Environments that sleep, so that a job with more ranks than cores behaves as on a cluster."""

import time

import gymnasium
import numpy as np


class SleepingEnv(gymnasium.Env):
    """An episode's length depends on its seed and on the policy, and is about geometric."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, step_seconds: float, cost_factor: float) -> None:
        self._step_seconds = cost_factor * step_seconds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._draw_observation(), {}

    def step(self, action):
        time.sleep(self._step_seconds)
        is_terminated = (self.np_random.random() + 5 * action[0]) % 1 < 0.2
        return self._draw_observation(), 1.0 + float(action[0]), bool(is_terminated), False, {}

    def _draw_observation(self) -> np.ndarray:
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)


for name, factor in (("Sleeping-v0", 1), ("SleepingLonger-v0", 2)):
    gymnasium.register(name, SleepingEnv, max_episode_steps=12, kwargs={"cost_factor": factor})
