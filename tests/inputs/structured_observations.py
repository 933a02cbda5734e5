"""Environments with grids, images and text in their observations."""

import gymnasium
import numpy as np
from gymnasium import spaces


class MissionSpace(gymnasium.Space):
    """A space of strings that Gymnasium cannot flatten, as in MiniGrid."""

    def __init__(self):
        super().__init__(dtype=str)

    def contains(self, x):
        return isinstance(x, str)


class CueEnv(gymnasium.Env):
    """Each step shows two random bits, and pays 0.5 for each one that the action repeats."""

    action_space = spaces.MultiDiscrete([2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._step_count = 0
        return self._draw_observation(), {}

    def step(self, action):
        reward = float(np.mean(action == self._bits))
        self._step_count += 1
        return self._draw_observation(), reward, False, self._step_count == 10, {}

    def _draw_observation(self):
        self._bits = self.np_random.integers(2, size=2)
        return self.encode_bits(*self._bits)


class SymbolicGrid(CueEnv):
    """The bits are in the first and the last channel of one cell."""

    def __init__(self, shape=(7, 7, 3)):
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)

    def encode_bits(self, *bits):
        grid = np.zeros(self.observation_space.shape, np.uint8)
        grid[2, 2, [0, -1]] = bits
        return grid


class Mission(CueEnv):
    observation_space = spaces.Dict(
        first=spaces.Discrete(2), mission=MissionSpace(), second=spaces.Box(0, 1, (1,))
    )

    def encode_bits(self, first, second):
        return {"first": first, "mission": "repeat", "second": np.array([second], np.float32)}


class CameraAndSensor(CueEnv):
    """One bit is the side of a bright square, and the other is a sensor's value."""

    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (40, 40, 3), np.uint8), sensor=spaces.Box(0, 1, (1,))
    )

    def encode_bits(self, side, value):
        image = np.zeros((40, 40, 3), np.uint8)
        image[15:25, 5 + 20 * side : 15 + 20 * side] = 255
        return {"camera": image, "sensor": np.array([value], np.float32)}
