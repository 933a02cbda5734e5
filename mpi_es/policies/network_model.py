"""The linear, MLP and RNN policy model: dense layers with tanh activations."""

import itertools
from dataclasses import dataclass, fields
from typing import Any

import gymnasium
import numpy as np

from mpi_es.arrays import Float32s, Floats, Perturbation, Shapes, State, split_range
from mpi_es.policies import network
from mpi_es.policies.dense_block import DenseBlock
from mpi_es.policies.model import PolicyModel, get_noise_shape
from mpi_es.policies.network_block import NetworkBlock
from mpi_es.policies.normaliser import CLIP


@dataclass(frozen=True)
class NetworkModel(PolicyModel):
    """A dense network. Each layer's parameters are its (inputs, outputs) weights, then biases."""

    kind: str  # linear, mlp or rnn
    hidden: tuple[int, ...]
    bias: bool
    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    clip: float = CLIP

    reset_state = staticmethod(network.reset_hidden_state)
    compute_action = staticmethod(network.compute_action)
    action_kernel = staticmethod(network.compute_action_kernel)

    @property
    def hidden_state_size(self) -> int:
        """The size of an `rnn`'s hidden state: its first hidden layer, fed back as input."""
        return self.hidden[0] if self.kind == "rnn" else 0

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        return (self.hidden_state_size + self.observation_size, *self.hidden, self.output_count)

    @property
    def dim(self) -> int:
        shapes = itertools.pairwise(self.layer_sizes)
        return sum((row_count + self.bias) * width for row_count, width in shapes)

    @property
    def tensor_shapes(self) -> Shapes:
        shapes = []
        for row_count, width in itertools.pairwise(self.layer_sizes):
            shapes += [get_noise_shape(row_count, width), *[(width,)] * self.bias]
        return shapes

    def split_layers(self, parameters: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each layer's (inputs, outputs) weights, a view of `parameters`, and biases."""
        layers = []
        for row_count, width in itertools.pairwise(self.layer_sizes):
            layer, parameters = np.split(parameters, [(row_count + self.bias) * width])
            matrix = layer.reshape(-1, width)
            biases = matrix[row_count] if self.bias else np.zeros(width, matrix.dtype)
            layers.append((matrix[:row_count], biases))
        return layers

    def write_initial_parameters(self, zeros: np.ndarray, rng: np.random.Generator) -> None:
        """Randomize the hidden layers. The output layer stays zero, so the outputs are zero."""
        for weights, _ in self.split_layers(zeros)[:-1]:
            flat, divisor = weights.reshape(-1), np.sqrt(len(weights))
            for part in split_range(len(flat)):  # a whole layer in float64 may not fit in memory
                flat[part] = rng.standard_normal(part.stop - part.start) / divisor

    def create_block(self, mean: Float32s, perturbations: list[Perturbation]) -> NetworkBlock:
        return NetworkBlock(self.split_layers(mean), perturbations, self.hidden_state_size)

    def create_dense_block(self, members: np.ndarray) -> DenseBlock:
        return DenseBlock(members, self.layer_sizes, self.bias, self.hidden_state_size)

    def create_state(self, mean: Floats, scale: Floats) -> network.NetworkState:
        sizes = np.array(self.layer_sizes, np.int64)
        activations = np.zeros(sizes.sum())
        shape = sizes, self.bias, self.hidden_state_size
        return network.NetworkState(*shape, mean, scale, self.clip, self.action_head, activations)

    def get_hidden_state(self, state: network.NetworkState) -> Floats:
        return state.activations[: self.hidden_state_size]

    def describe(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values | {"scores_moves": False}  # the run file's discriminator between models

    def export_parameters(self, parameters: Floats) -> State:
        layers = self.split_layers(parameters)
        return {
            "memory": np.array(self.hidden_state_size),
            "layers": np.array(len(layers)),
            **{f"weights_{i}": weights for i, (weights, _) in enumerate(layers)},
            **{f"bias_{i}": biases for i, (_, biases) in enumerate(layers)},
        }

    def export_state_dict(self, parameters: Floats) -> State:
        """Return the `state_dict` of a `Sequential` of alternating `Linear` and `Tanh` layers."""
        layers = list(enumerate(self.split_layers(parameters)))
        biases = {f"{2 * i}.bias": biases for i, (_, biases) in layers if self.bias}
        return {f"{2 * i}.weight": weights.T for i, (weights, _) in layers} | biases
