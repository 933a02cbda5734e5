"""A Stable-Baselines3 PPO agent as a policy. It needs `pip install stable-baselines3`.

`python -m examples.ppo_policy` writes ppo.zip. Then train with
`--env Hopper-v5 --policy examples.ppo_policy:Actor`.
"""

import torch
from gymnasium.spaces import Box
from stable_baselines3 import PPO
from torch import nn

AGENT_PATH = "ppo.zip"


class Actor(nn.Module):
    """The deterministic actor of an `MlpPolicy`, without the critic."""

    def __init__(self, observation_space, action_space):
        super().__init__()
        policy = PPO.load(AGENT_PATH, device="cpu").policy
        self.layers = nn.Sequential(
            nn.Flatten(), policy.mlp_extractor.policy_net, policy.action_net
        )
        # PPO outputs an action in the environment's units, and mpi_es expects bounds of -1 and 1.
        is_box = isinstance(action_space, Box)
        low, high = (action_space.low, action_space.high) if is_box else (-1.0, 1.0)
        self.register_buffer("center", torch.tensor((high + low) / 2))
        self.register_buffer("radius", torch.tensor((high - low) / 2))

    def forward(self, observation):
        return (self.layers(observation) - self.center) / self.radius


def train_agent(env_id="Hopper-v5", seed=0):
    PPO("MlpPolicy", env_id, seed=seed, device="cpu").learn(16_384).save(AGENT_PATH)


if __name__ == "__main__":
    train_agent()
