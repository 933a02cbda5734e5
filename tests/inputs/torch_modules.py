"""PyTorch policies: valid ones that each take another code path, and invalid ones."""

import torch
from gymnasium.spaces import flatdim
from torch import nn


def create_mlp(observation_space, action_space, width=40):
    layers = nn.Linear(flatdim(observation_space), width), nn.LayerNorm(width), nn.Dropout()
    layers += nn.Linear(width, 33), nn.Tanh()
    return nn.Sequential(nn.Flatten(), *layers, nn.LazyLinear(flatdim(action_space)))


class Lstm(nn.Module):
    """`torch.vmap` has no rule for this layer."""

    state_size = 12

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.lstm = nn.LSTM(flatdim(observation_space), 6)
        layers = nn.Linear(6, 33), nn.Linear(33, 34), nn.Linear(34, flatdim(action_space))
        self.head = nn.Sequential(*layers)

    def forward(self, observation, state):
        outputs, state = self.lstm(
            observation[None], tuple(x.contiguous() for x in state[None].chunk(2, 2))
        )
        return self.head(outputs[0]), torch.cat(state, 2)[0]


class Tied(nn.Module):
    """Uses a linear layer's weight directly too, beside a frozen random layer and a buffer."""

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.frozen = nn.Linear(flatdim(observation_space), 35).requires_grad_(False)
        self.register_buffer("offset", torch.randn(35))
        self.encoder, self.head = nn.Linear(35, 33), nn.Linear(35, flatdim(action_space))

    def forward(self, observation):
        hidden = self.encoder(self.frozen(observation) + self.offset).tanh()
        return self.head(hidden @ self.encoder.weight)


def create_huge(observation_space, action_space):
    return create_mlp(observation_space, action_space, 10**12)


def create_wrong_outputs(observation_space, action_space):
    return nn.Linear(flatdim(observation_space), 7)


def create_frozen(observation_space, action_space):
    return nn.Linear(flatdim(observation_space), flatdim(action_space)).requires_grad_(False)


def create_list(observation_space, action_space):
    return []


def create_without_spaces():
    return nn.Linear(3, 1)
