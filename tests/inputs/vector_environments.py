"""Vector environments: Gymnasium's classes around a reporting CartPole, and small simulators."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper


class ReportingCartPole(gymnasium.Wrapper):
    """Its `info` has a key in every step, in some steps, in the last step and after a reset."""

    step_count = 0  # of all instances

    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1", max_episode_steps=60))

    def reset(self, **arguments):
        return super().reset(**arguments)[0], {"tilt": 1000.0, "pushes": 1000}

    def step(self, action):
        ReportingCartPole.step_count += 1
        observation, reward, terminated, truncated, _ = super().step(action)
        info = {"tilt": float(observation[2]), "position": observation[:2].tolist()}
        if action:
            info["pushes"] = 1
        if terminated or truncated:
            info |= {"is_success": np.bool_(observation[0] > 0), "descriptor": observation[:2]}
        return observation, reward, terminated, truncated, info


def create_sync(num_envs, mode="NextStep"):
    return SyncVectorEnv([ReportingCartPole] * num_envs, autoreset_mode=mode)


def create_wrapped(num_envs, mode="NextStep"):
    """The wrapper forces every step through the vector API."""
    return VectorWrapper(create_sync(num_envs, mode))


def create_async(num_envs):
    return AsyncVectorEnv([ReportingCartPole] * num_envs, context="fork")


def create_torch(num_envs):
    return gymnasium.wrappers.vector.NumpyToTorch(gymnasium.make_vec("CartPole-v1", num_envs))


def create_normalising(num_envs):
    return gymnasium.wrappers.vector.NormalizeObservation(create_sync(num_envs))


class Structured(gymnasium.Env):
    """Every kind of space, and a reward that depends on every entry of the action."""

    def __init__(self, has_image=False):
        entries = {
            "box": spaces.Box(-1, 1, (2, 2)),
            "choice": spaces.Discrete(3, start=-1),
            "name": spaces.Text(4),
            "pair": spaces.Tuple((spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2))),
        }
        if has_image:
            entries["image"] = spaces.Box(0, 255, (40, 90, 3), np.uint8)
        self.observation_space = spaces.Dict(entries)
        self.action_space = spaces.Dict(
            force=spaces.Box(-1, 1, (2,)), gear=spaces.Discrete(3, start=4)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        reward = float(action["force"] @ (1, 2) + action["gear"])
        return self.observation_space.sample(), reward, self.np_random.random() < 0.2, False, {}


def create_structured(num_envs, has_image=False):
    return VectorWrapper(SyncVectorEnv([lambda: Structured(has_image)] * num_envs))


class Targets(VectorEnv):
    """Each row observes a random target, and is rewarded for matching it. It takes one seed."""

    max_episode_steps = 8

    def __init__(self, num_envs, gain=1.0):
        self.num_envs, self._gain = num_envs, gain
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = self.single_action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._targets, self._ages = self._draw_targets(), np.zeros(self.num_envs)
        return self._targets, {}

    def step(self, actions):
        return self._step_rows(actions, np.arange(self.num_envs))

    def _draw_targets(self):
        return self.np_random.uniform(-1, 1, (self.num_envs, 1))

    def _step_rows(self, actions, rows):
        """An episode's length depends on its target."""
        self._ages[rows] += 1
        errors = np.abs(self._gain * actions - self._targets[rows])[:, 0]
        is_done = self._ages[rows] >= 4 + 4 * self._targets[rows, 0]
        return self._targets[rows], -errors, is_done, np.zeros(len(rows), bool), {"error": errors}


class Pool(Targets):
    """As in EnvPool, each row has a generator with a fixed seed, and subsets can be stepped."""

    instances: ClassVar = []

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self._generators = [np.random.default_rng(42 + row) for row in range(num_envs)]
        self.played_targets, self.step_count = [], 0
        self.instances.append(self)

    def step(self, actions, env_id=None):
        rows = np.arange(self.num_envs) if env_id is None else env_id
        self.played_targets += self._targets[rows[self._ages[rows] == 0], 0].tolist()
        self.step_count += len(rows)
        return self._step_rows(actions, rows)

    def _draw_targets(self):
        return np.array([generator.uniform(-1, 1, 1) for generator in self._generators])


class MaskIgnoring(Targets):
    """Never resets itself, and resets every row whatever the options say."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}


class Faulty(Targets):
    def __init__(self, num_envs, fault):
        super().__init__(4 if fault == "fixed_size" else num_envs)
        self._fault = fault
        if fault == "no_space":
            del self.single_action_space

    def reset(self, *, seed=None, options=None):
        observations, info = super().reset(seed=seed)
        return observations if self._fault == "bare_reset" else (observations, info)

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        if self._fault == "raises" and (actions > 0.99).any():
            raise RuntimeError("the solver failed")
        return {
            "four_values": (observations, rewards, *rest[1:]),
            "scalar_reward": (observations, rewards.sum(), *rest),
            "transposed": (observations.T, rewards, *rest),
        }.get(self._fault, (observations, rewards, *rest))


def create_without_size():
    return Targets(4)


def create_plain(num_envs):
    return ReportingCartPole()
