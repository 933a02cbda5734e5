"""Small environments, each with one property that `auto` must detect."""

from os import getpid

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Signals(gymnasium.Env):
    """Observes a slow sine, white noise and a constant. The best action equals the sine."""

    observation_space, action_space = Box(-np.inf, np.inf, (3,), float), Box(-1, 1, (1,), float)

    def __init__(
        self,
        bonus=0.0,
        first_rewarded_step=0,
        length=1000,
        frequency=0.1,
        noise=1.0,
        seed_reward=0.0,
        error_rate=0.0,
    ):
        self._bonus, self._first_rewarded_step = bonus, first_rewarded_step
        self._length, self._frequency, self._noise = length, frequency, noise
        self._seed_reward, self._error_rate = seed_reward, error_rate

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        if self._error_rate and self.np_random.random() < self._error_rate:
            raise RuntimeError("reset failed")
        self._step_count, self._phase = 0, self.np_random.uniform(0, 2 * np.pi)
        return self._observe(), {}

    def step(self, action):
        reward = self._bonus - (action[0] - self._get_signal()) ** 2
        reward *= self._step_count >= self._first_rewarded_step
        reward += self._seed_reward * self._phase
        self._step_count += 1
        return self._observe(), reward, self._step_count >= self._length, False, {}

    def _get_signal(self):
        return np.sin(self._phase + self._frequency * self._step_count)

    def _observe(self):
        return np.array([self._get_signal(), self._noise * self.np_random.normal(), 1.0])


class ProcessDependent(Signals):
    """Its measurements differ between processes."""

    def __init__(self):
        super().__init__(frequency=0.3 + getpid() % 97 / 100, length=30)


class Parabola(gymnasium.Env):
    """One step, whose best action is x². A linear policy earns at most -4/45."""

    observation_space = action_space = Box(-1, 1, (1,), float)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self._x = self.np_random.uniform(-1, 1, 1)
        return self._x, {}

    def step(self, action):
        return self._x, -float((action[0] - self._x[0] ** 2) ** 2), True, False, {}


gymnasium.register("Signals-v0", Signals, max_episode_steps=400)
gymnasium.register("ProcessDependent-v0", ProcessDependent, max_episode_steps=400)
gymnasium.register("Parabola-v0", Parabola, max_episode_steps=1)
