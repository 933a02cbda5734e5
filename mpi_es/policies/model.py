"""The `PolicyModel` interface: what a parameter vector means, and how it computes actions."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, ClassVar, Protocol

import gymnasium
import numpy as np

from mpi_es.arrays import Float32s, Floats, Perturbation, Shapes, State
from mpi_es.errors import UserError
from mpi_es.policies import spaces
from mpi_es.policies.actions import create_action_head
from mpi_es.policies.normaliser import CLIP
from mpi_es.policies.observation_batches import BatchWriter, create_batch_writer

Factory = Callable[[gymnasium.Space, gymnasium.Space], Any]  # of a user's torch.nn.Module
MAX_THIN_SIDE, MAX_THIN_SIZE = 32, 2**15


def get_noise_shape(row_count: int, column_count: int) -> tuple[int, ...]:
    """Return a weight matrix's entry in `tensor_shapes`.

    A small, thin matrix counts as a vector. Full-rank noise costs little at that size, and in the
    first and the last layer it learns faster than low-rank noise.
    """
    size = row_count * column_count
    is_thin = min(row_count, column_count) <= MAX_THIN_SIDE and size <= MAX_THIN_SIZE
    return (size,) if is_thin else (row_count, column_count)


class MemberBlock(Protocol):
    """The networks of several members, one row each, which start their episodes together."""

    def compute_outputs(self, inputs: np.ndarray) -> Float32s:
        """Return one step's outputs for normalised `inputs` of the model's `input_dtype`."""
        ...

    def keep_rows(self, is_kept: np.ndarray) -> None: ...


class PolicyModel(ABC):
    """An immutable architecture. Its functions take the parameters and the working memory."""

    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    clip: float = CLIP  # the bound of the network's inputs; infinite for raw observations
    # This is `compute_action`, compiled. A model that has it can run on the compiled back end, so
    # its `reset_state` and `compute_action` must be `jitable`.
    action_kernel: ClassVar[Any] = None
    parameter_dtype: ClassVar[type] = np.float64  # the dtype that `compute_action` needs

    @property
    @abstractmethod
    def dim(self) -> int:
        """The number of parameters."""

    def create_initial_parameters(self, rng: np.random.Generator) -> Floats:
        parameters = np.zeros(self.dim)
        self.write_initial_parameters(parameters, rng)
        return parameters

    def write_initial_parameters(self, zeros: np.ndarray, rng: np.random.Generator) -> None:  # noqa: B027
        """Write the initial parameters into `zeros`, a vector of any floating type."""

    def limit_threads(self) -> AbstractContextManager[None]:
        """Return a context that limits the model to one thread.

        More threads would compete with other MPI ranks, and change the rounding of sums.
        """
        return nullcontext()

    def prepare(self, perturbation_rank: int | None) -> list[str]:
        """Check the model before its first episode, and return notes for the user."""
        return []

    def require_dim(self, dim: int) -> None:
        if dim != self.dim:
            raise UserError(
                f"the policy has {self.dim:,} parameters, and the run has {dim:,}. "
                "Use the module and the spaces that it was trained with."
            )

    @property
    def tensor_shapes(self) -> Shapes:
        """The tensors' shapes: 2-D for those with low-rank noise, and flat for the others."""
        raise UserError("this policy has no weight matrix. Remove --perturbation-rank.")

    def create_block(self, mean: Float32s, perturbations: list[Perturbation]) -> MemberBlock:
        """Return the members' networks, given one perturbation per entry of `tensor_shapes`."""
        raise NotImplementedError

    def create_dense_block(self, members: np.ndarray) -> MemberBlock | None:
        """Return the networks of one parameter vector per row, if the model has such a block."""
        return None

    def create_observation_writer(self, flat: Floats) -> Callable[[Any], None]:
        """Return a function that writes a raw observation into `flat`."""
        return spaces.create_observation_writer(self.observation_space, flat)

    def create_batch_writer(self, flat: Floats) -> BatchWriter:
        """Return a function that writes raw observations into the rows of `flat`."""
        return create_batch_writer(self.observation_space, flat)

    @abstractmethod
    def create_state(self, mean: Floats, scale: Floats) -> Any:
        """Return working memory. The caller updates `mean` and `scale` in place."""

    def get_hidden_state(self, state: Any) -> Floats:
        """With an `action_kernel`, return a view of what `state` carries to the next step."""
        return np.zeros(0)

    @staticmethod
    @abstractmethod
    def reset_state(state: Any) -> None:
        """Clear what the previous episode left in `state`."""

    @staticmethod
    @abstractmethod
    def compute_action(
        state: Any, parameters: Floats, observation: Floats, sums: Floats, action: Floats
    ) -> None:
        """Write the flat `action`. A model that normalises passes `sums` to `normalise`."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the JSON values and spaces from which `load_model` rebuilds the model."""

    @abstractmethod
    def export_parameters(self, parameters: Floats) -> State:
        """Return the entries of an exported policy that depend on the model."""

    def export_state_dict(self, parameters: Floats) -> State:
        """Return the `state_dict` of an equivalent PyTorch module."""
        raise UserError("this policy is not a network, so it has no state_dict. Use .npz or .onnx.")

    def to_json(self) -> str:
        values = {name: x for name, x in self.describe().items() if name != "clip"}
        if self.clip != CLIP:  # JSON has no infinity
            values["raw_inputs"] = True
        return json.dumps(values, default=spaces.describe_space)

    @property
    def input_dtype(self) -> type:
        """The dtype of the inputs of `MemberBlock.compute_outputs`."""
        return np.float32

    @cached_property
    def observation_size(self) -> int:
        return gymnasium.spaces.flatdim(self.observation_space)

    @cached_property
    def observation_epsilon(self) -> Floats:
        """The machine epsilon of each entry of a flat observation."""
        return spaces.get_epsilons(self.observation_space)

    @property
    def scale_groups(self) -> list[slice]:
        """Ranges of entries that the normaliser scales alike."""
        return []

    @cached_property
    def action_head(self) -> np.ndarray:
        """One `ACTION_HEAD` record per entry of a flat action."""
        return create_action_head(self.action_space)

    @cached_property
    def output_count(self) -> int:
        """The number of outputs: one per choice of a discrete entry, and one per other entry."""
        return int(np.maximum(self.action_head["choices"], 1).sum())
