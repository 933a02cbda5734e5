"""A PyTorch policy with a gated recurrent unit, for `--policy examples.recurrent_policy:GRU`."""

from gymnasium.spaces import flatdim
from torch import nn


class GRU(nn.Module):
    state_size = 32  # makes the module recurrent

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.encoder = nn.Linear(flatdim(observation_space), 32)
        self.cell = nn.GRUCell(32, self.state_size)
        self.head = nn.Linear(self.state_size, flatdim(action_space))

    def forward(self, observation, state):
        state = self.cell(self.encoder(observation.flatten(1)).tanh(), state)
        return self.head(state), state
