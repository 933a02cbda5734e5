"""Tasks and modules whose observations must reach the policy unchanged."""

import gymnasium
import numpy as np
import torch
from torch import nn

LARGE_ID = 2**24 + 1  # the smallest integer that float32 rounds


class Thermometer(gymnasium.Env):
    """Observes 270 to 330 kelvin, and rewards the action (kelvin − 300) / 30. The optimum is 0."""

    observation_space = gymnasium.spaces.Box(270, 330, (1,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.draw_observation(), {}

    def step(self, action):
        reward, self.step_count = -abs(action[0] - self.get_goal()), self.step_count + 1
        return self.draw_observation(), reward, False, self.step_count == 8, {}

    def draw_observation(self):
        self.observation = self.np_random.uniform(270, 330, 1)
        return self.observation

    def get_goal(self):
        return (self.observation[0] - 300) / 30


class Parity(Thermometer):
    """Observes one of 50 token ids, and rewards the action 1 for an odd one, otherwise 0."""

    def __init__(self, first_id=0):
        self.first_id = first_id
        self.observation_space = gymnasium.spaces.Box(0, first_id + 49, (1,), np.int64)

    def draw_observation(self):
        self.observation = self.first_id + self.np_random.integers(50, size=1)
        return self.observation

    def get_goal(self):
        return self.observation[0] % 2


gymnasium.register("Thermometer-v0", Thermometer, max_episode_steps=8)
gymnasium.register("Parity-v0", Parity, max_episode_steps=8)


def create_pretrained(observation_space, action_space):
    """Nearly optimal on Thermometer-v0: its actions are 0.1 too high."""
    module = nn.Linear(1, 1)
    module.load_state_dict({"weight": torch.tensor([[1 / 30]]), "bias": torch.tensor([-9.9])})
    return module


def create_embedding(observation_space, action_space):
    return nn.Sequential(nn.Embedding(50, 40), nn.Flatten(), nn.Linear(40, 1))


class ParityTable(nn.Module):
    """Optimal on Parity-v0, if the ids are exact."""

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.table = nn.Embedding.from_pretrained(torch.tensor([[0.0], [1.0]]), freeze=False)

    def forward(self, ids):
        return self.table(ids.long()[:, 0] % 2)
