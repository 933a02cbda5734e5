"""Small Gymnasium environments and factories with known returns, and with deliberate defects."""

import time

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import TimeLimit, TransformReward


class TargetEnv(gymnasium.Env):
    """The action must equal a target that input 0 encodes. The best return is 0."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(-1, 1, (1,))

    def __init__(self, offset=0.0, scale=1.0, infinite_index=None):
        self.offset, self.scale, self.infinite_index = offset, scale, infinite_index

    def sample_observation(self):
        self.target, noise = self.np_random.uniform(-1, 1, 2)
        observation = np.array([self.offset + self.scale * self.target, noise])
        if self.infinite_index is not None and (noise > 0 if self.infinite_index else noise > 0.98):
            observation[self.infinite_index] = np.inf
        return observation

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.sample_observation(), {}

    def step(self, action):
        reward = -((float(action[0]) - self.target) ** 2)
        return self.sample_observation(), reward, False, False, {}


class CounterEnv(gymnasium.Env):
    """The reward is `gain` per step, plus `final_reward` in the terminal step, number `length`."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(-1, 1, (1,))

    def __init__(self, length=5, gain=1.0, final_reward=0.0, unused=1.0):
        self.length, self.gain, self.final_reward = length, gain, final_reward
        self.is_closed = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.step_count = seed, 0
        return np.zeros(2), {}

    def step(self, action):
        assert not self.is_closed
        self.step_count += 1
        terminated = self.step_count == self.length
        info = {"descriptor": (self.seed, self.step_count)} if terminated else {}
        return np.ones(2), self.gain + terminated * self.final_reward, terminated, False, info

    def close(self):
        self.is_closed = True


class UnreliableEnv(CounterEnv):
    """Fails for every third seed, and has a different reward from then on."""

    def __init__(self, blocks=False, gain=1.0):
        super().__init__(gain=gain)
        self.blocks = blocks

    def step(self, action):
        if self.seed % 3 == 0 and self.step_count == 2:
            self.gain = -1.0
            time.sleep(1000 * self.blocks)
            raise RuntimeError("the solver did not converge")
        return super().step(action)


def make_scaled_pendulum(reward_scale=1.0):
    env = gymnasium.make("Pendulum-v1", max_episode_steps=20)
    return TransformReward(env, lambda reward: reward_scale * reward)


def make_limited_counter(**arguments):
    return TimeLimit(CounterEnv(**arguments), 3)


gymnasium.register("Target-v0", TargetEnv, max_episode_steps=10)


class SquareEnv(gymnasium.Env):
    """Pixels show a square on the left or on the right, and the action must name its side."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, shape=(40, 48, 3)):
        self.observation_space = Box(0, 255, shape, np.uint8)

    def sample_observation(self):
        self.side, row = self.np_random.integers(2), self.np_random.integers(30)
        pixels = np.full(self.observation_space.shape, 90, np.uint8)
        pixels[row : row + 10, 5 + 25 * self.side : 15 + 25 * self.side] = 200
        return pixels

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.sample_observation(), {}

    def step(self, action):
        reward = float(action == self.side)
        return self.sample_observation(), reward, False, False, {}


gymnasium.register("Square-v0", SquareEnv, max_episode_steps=6)
