"""The policy model for games whose observation lists the features of every candidate move."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from mpi_es.arrays import Floats, State
from mpi_es.jit import jitable, kernel
from mpi_es.policies.model import PolicyModel


@jitable
def reset_state(values: Floats) -> None:
    """Do nothing, since the model has no hidden state."""


@jitable
def select_best_move(
    values: Floats, weights: Floats, observation: Floats, sums: Floats, action: Floats
) -> None:
    move_count = len(values)
    values[:] = 0.0
    for feature in range(len(weights)):
        weight, row = weights[feature], observation[feature * move_count :]
        for move in range(move_count):
            values[move] += weight * row[move]
    is_legal = observation[len(weights) * move_count :]
    best_move, best_value = 0, -np.inf
    for move in range(move_count):
        value = values[move] if is_legal[move] else -np.inf
        if value > best_value:
            best_move, best_value = move, value
    action[0] = best_move


@dataclass(frozen=True)
class MoveScorer(PolicyModel):
    """Selects the legal move with the highest weighted sum of features; one weight per feature.

    The observation has shape (features + 1, moves). Its last row marks the legal moves.
    """

    observation_space: gymnasium.Space
    action_space: gymnasium.Space

    reset_state = staticmethod(reset_state)
    compute_action = staticmethod(select_best_move)
    action_kernel = staticmethod(kernel(select_best_move, allocates=False))

    @property
    def move_count(self) -> int:
        return int(self.action_head["choices"][0])

    @property
    def dim(self) -> int:
        return self.observation_size // self.move_count - 1

    def create_state(self, mean: Floats, scale: Floats) -> Floats:
        return np.zeros(self.move_count)

    def describe(self) -> dict[str, Any]:
        return {
            **{"kind": "linear", "hidden": [], "bias": False},
            **{"observation_space": self.observation_space, "action_space": self.action_space},
            "scores_moves": True,
        }

    def export_parameters(self, parameters: Floats) -> State:
        layer = {"weights_0": parameters[:, None], "bias_0": np.zeros(1)}
        return {"memory": np.array(0), "layers": np.array(1), **layer}
