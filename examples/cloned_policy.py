"""Behavior cloning of a swing-up controller, and a factory that loads the result.

`python -m examples.cloned_policy` writes cloned.pt. Then train with
`--env Pendulum-v1 --policy examples.cloned_policy:load_module`.
"""

import gymnasium
import numpy as np
import torch
from torch import nn

WEIGHTS_PATH = "cloned.pt"


def create_module():
    return nn.Sequential(
        nn.Linear(3, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1)
    )


def load_module(observation_space, action_space):
    module = create_module()
    module.load_state_dict(torch.load(WEIGHTS_PATH))
    return module


def compute_expert_output(observation):
    """Adds energy until the pole is near the top, and then balances it. The range is -1 to 1."""
    cosine, sine, velocity = observation
    if cosine > 0.85:
        return np.clip(-5 * sine - velocity, -1, 1)
    return np.clip(velocity * (15 * (1 - cosine) - velocity**2 / 2) / 10, -1, 1)


def record_demonstrations(episode_count):
    env, observations, outputs = gymnasium.make("Pendulum-v1"), [], []
    for seed in range(episode_count):
        observation, has_ended = env.reset(seed=seed)[0], False
        while not has_ended:
            observations.append(observation)
            outputs.append([compute_expert_output(observation)])
            observation, _, terminated, truncated, _ = env.step(env.action_space.high * outputs[-1])
            has_ended = terminated or truncated
    return torch.tensor(np.array(observations)), torch.tensor(outputs).float()


def clone_expert(seed=0):
    torch.manual_seed(seed)
    module, (observations, outputs) = create_module(), record_demonstrations(40)
    optimizer = torch.optim.Adam(module.parameters(), 3e-3)
    for rows in torch.randint(len(outputs), (1000, 256)):
        optimizer.zero_grad()
        nn.functional.mse_loss(module(observations[rows]), outputs[rows]).backward()
        optimizer.step()
    torch.save(module.state_dict(), WEIGHTS_PATH)


if __name__ == "__main__":
    clone_expert()
