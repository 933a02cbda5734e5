"""The policy format that all baselines save, and the progress that they report."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

FILE_NAME = "policy.pickle"
Layers = list[tuple[np.ndarray, np.ndarray | float]]  # weights (outputs × inputs) and biases


class DensePolicy(NamedTuple):
    """A network with tanh activations on normalized observations."""

    layers: Layers
    mean: np.ndarray | float = 0.0
    std: np.ndarray | float = 1.0
    input_limit: float = np.inf

    def compute_action(self, env: gymnasium.Env, observation: Any) -> Any:
        inputs = gymnasium.spaces.flatten(env.observation_space, observation)
        values = ((inputs - self.mean) / self.std).clip(-self.input_limit, self.input_limit)
        for index, (weights, biases) in enumerate(self.layers):
            values = weights @ (np.tanh(values) if index else values) + biases
        if isinstance(env.action_space, gymnasium.spaces.Discrete):
            return int(values.argmax())
        return values.clip(env.action_space.low, env.action_space.high)


class Progress(NamedTuple):
    """A baseline's state after one update."""

    policy: DensePolicy
    best_return: float  # of the recent training episodes
    evaluate: Callable[[DensePolicy, int], list[float]]  # (policy, episode count) -> returns


def save_policy(policy: DensePolicy, directory: Path) -> None:
    (directory / FILE_NAME).write_bytes(pickle.dumps(policy))


def load_policy(directory: Path) -> DensePolicy:
    return pickle.loads((directory / FILE_NAME).read_bytes())
