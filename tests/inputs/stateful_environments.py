"""Environments that keep state across episodes or instances."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Tracking(gymnasium.Env):
    """Each of five steps costs the distance from the action to the observed setpoint."""

    observation_space = action_space = Box(-1, 1, (1,), np.float64)
    metadata = {"ends_by_itself": True}  # noqa: RUF012
    length = 5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.setpoint, self.step_count = self.np_random.uniform(-1, 1, 1), 0
        return self.setpoint.copy(), {}

    def step(self, action):
        self.step_count += 1
        reward = self.get_bonus() - abs(action[0] - self.setpoint[0])
        return self.setpoint.copy(), reward, self.step_count >= self.length, False, {}

    def get_bonus(self):
        return 0.0


class RisingBonus(Tracking):
    """A new instance pays no bonus. It rises after each `period` episodes."""

    def __init__(self, period=100):
        self.period, self.episode_count = period, -1

    def reset(self, *, seed=None, options=None):
        self.episode_count += 1
        return super().reset(seed=seed)

    def get_bonus(self):
        return self.episode_count // self.period


class LateBonus(RisingBonus):
    """The bonus comes after the end of a trial episode."""

    length = 45

    def get_bonus(self):
        return 100 * super().get_bonus() * (self.step_count == self.length)


class GlobalBonus(Tracking):
    """A class attribute counts the episodes of all instances."""

    episode_count = 0

    def reset(self, *, seed=None, options=None):
        GlobalBonus.episode_count += 1
        return super().reset(seed=seed)

    def get_bonus(self):
        return GlobalBonus.episode_count // 100


class SharedSetpoint(Tracking):
    """All instances write one setpoint."""

    @property
    def setpoint(self):
        return SharedSetpoint.shared_value

    @setpoint.setter
    def setpoint(self, value):
        SharedSetpoint.shared_value = value


class GlobalGenerator(Tracking):
    """Seeds and draws from NumPy's global generator."""

    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)
        return super().reset(seed=seed)

    def get_bonus(self):
        return np.random.random()


class Unseeded(Tracking):
    def get_bonus(self):
        return np.random.default_rng().random()


class Singleton(Tracking):
    """Only one instance can be open."""

    is_open = False

    def __init__(self):
        if Singleton.is_open:
            raise RuntimeError("the simulator is in use")
        Singleton.is_open = True

    def close(self):
        Singleton.is_open = False


class SingletonWithBonus(RisingBonus, Singleton):
    def __init__(self, period):
        Singleton.__init__(self)
        RisingBonus.__init__(self, period)


class SharedConnection(RisingBonus):
    """Closing any instance disconnects all of them."""

    def __init__(self, period):
        super().__init__(period)
        SharedConnection.is_connected = True

    def step(self, action):
        assert SharedConnection.is_connected
        return super().step(action)

    def close(self):
        SharedConnection.is_connected = False


class Endless(Tracking):
    """Costs 1 per step, and ends after `length` steps, if ever. Counts all instances' steps."""

    metadata = {}  # noqa: RUF012
    total_step_count = 0

    def __init__(self, length=np.inf):
        self.length = length

    def get_bonus(self):
        Endless.total_step_count += 1
        return -1.0


def create_normalised_tracking():
    return gymnasium.wrappers.NormalizeReward(Tracking())
