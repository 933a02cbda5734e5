"""Problems whose expected returns are known, for the tests of evaluation and checkpoints."""

import os
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from objectives import sphere


def noisy_plateau(x, seed):
    """The expected value is 0 everywhere."""
    return np.random.default_rng(seed).normal()


def succeed_mostly(x, seed):
    """The expected value is 0.8 everywhere."""
    return float(np.random.default_rng(seed).random() < 0.8)


def noisy_away_from_start(x, seed):
    return sphere(x) + np.any(x) * np.random.default_rng(seed).normal()


def add_rare_outliers(x, seed):
    """Two calls nearly always agree, and one member in a hundred looks excellent."""
    return sphere(x) + 100 * (np.random.default_rng([seed, int(abs(x[0]) * 1e9)]).random() < 0.01)


def shifted_by_file(x):
    return sphere(x - float(Path("shift.txt").read_text()))


def change_directory(x):
    os.chdir("/")
    return sphere(x)


class RiskEnv(gymnasium.Env):
    """One step. A positive action pays slightly more, but fails in a third of the episodes."""

    observation_space = action_space = Box(-1, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1), {}

    def step(self, action):
        is_risky = action[0] > 0
        has_failed = is_risky and self.np_random.random() < 1 / 3
        reward = 100 + 3 * is_risky - 60 * has_failed + self.np_random.normal(0, 0.3)
        return np.zeros(1), reward, True, False, {}


class LateCostEnv(gymnasium.Env):
    """Has no step limit. Pays the action in each step, and takes twice the sum back at its end."""

    observation_space = action_space = Box(-1, 1, (1,), np.float64)

    def __init__(self, length=1500):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.step_count, self.total = 0, 0.0
        return np.zeros(1), {}

    def step(self, action):
        self.step_count, self.total = self.step_count + 1, self.total + action[0]
        terminated = self.step_count == self.length
        return np.zeros(1), action[0] - 2 * self.total * terminated, terminated, False, {}


gymnasium.register("Risk-v0", RiskEnv, max_episode_steps=1)
gymnasium.register("LateCost-v0", LateCostEnv)
