"""The policies of a block: one call computes the actions of all its running episodes."""

import functools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from mpi_es.arrays import Float32s, Floats, Ints
from mpi_es.jit import compile_entry_point, compile_specialised_kernel, kernel, label_closure
from mpi_es.policies.actions import decode_action
from mpi_es.policies.model import MemberBlock, PolicyModel
from mpi_es.policies.normaliser import create_sums, normalise
from mpi_es.problems.batch import Batch
from mpi_es.seeds import Stream


class BlockPolicy(ABC):
    def __init__(self, model: PolicyModel, row_count: int) -> None:
        self.sums = np.zeros((row_count, len(create_sums(model.observation_size))))

    @abstractmethod
    def compute_actions(self, observations: Floats, rows: Ints, actions: Floats) -> None:
        """Write the `actions` of `rows`, and add their `observations` to `sums`."""

    def keep_rows(self, is_kept: np.ndarray) -> None:  # noqa: B027
        """Drop the rows of the last call whose episodes have ended."""


def create_block_policy(model: PolicyModel, batch: Batch, indices: Ints) -> BlockPolicy:
    """Return the policy of the batch's episodes at `indices`, which ascend."""
    if batch.low_rank is not None:
        perturbations = batch.low_rank.get_perturbations(indices // batch.seeds[0].size)
        block = model.create_block(batch.low_rank.mean, perturbations)
        return MatrixPolicy(model, batch, block, len(indices))
    parameters, member_rows = batch.build_parameters(indices[0], indices[-1] + 1)
    member_rows = member_rows[indices - indices[0]]
    # A score must be that of the saved policy, so only the search trades precision for speed.
    uses_float32 = batch.stream == Stream.SEARCH or not model.action_kernel
    if uses_float32 and (dense_block := model.create_dense_block(parameters[member_rows])):
        return MatrixPolicy(model, batch, dense_block, len(indices))
    return CompiledPolicy(model, batch, parameters, member_rows)


class MatrixPolicy(BlockPolicy):
    """Runs a `MemberBlock`, in float32.

    A matrix product's rounding depends on its shape. The shape here depends only on which of the
    block's episodes are still running, so a block gives the same records on any rank.
    """

    def __init__(self, model: PolicyModel, batch: Batch, block: MemberBlock, count: int) -> None:
        super().__init__(model, count)
        self._block, self._head = block, model.action_head
        self._normaliser = batch.mean, batch.scale, model.clip
        self._inputs: np.ndarray = np.zeros((count, model.observation_size), model.input_dtype)

    def compute_actions(self, observations: Floats, rows: Ints, actions: Floats) -> None:
        _normalise_rows(observations, rows, *self._normaliser, self.sums, self._inputs)
        outputs = self._block.compute_outputs(self._inputs[: len(rows)])
        _decode_rows(self._head, outputs, rows, actions)

    def keep_rows(self, is_kept: np.ndarray) -> None:
        self._block.keep_rows(is_kept)


class CompiledPolicy(BlockPolicy):
    """Calls the model's `compute_action` for each row, as `load_policy` does."""

    def __init__(
        self, model: PolicyModel, batch: Batch, parameters: Floats, member_rows: Ints
    ) -> None:
        super().__init__(model, len(member_rows))
        state = model.create_state(batch.mean, batch.scale)
        hidden_state = model.get_hidden_state(state)
        hidden_states = np.zeros((len(member_rows), len(hidden_state)))
        arguments = state, hidden_state, hidden_states, parameters, member_rows, self.sums
        action_kernel = _create_action_kernel(type(model))  # type: ignore[arg-type]
        matrix, rows = np.zeros((1, 1)), np.zeros(1, np.int64)  # only their types matter
        entry_point = compile_entry_point(action_kernel, *arguments, matrix, rows, matrix)
        self._run_kernel = functools.partial(entry_point, *arguments)

    def compute_actions(self, observations: Floats, rows: Ints, actions: Floats) -> None:
        self._run_kernel(observations, rows, actions)


@functools.cache
def _create_action_kernel(model_type: type[PolicyModel]) -> Any:
    compute_action = model_type.compute_action

    def compute_actions(
        state: Any,
        hidden_state: Floats,
        hidden_states: Floats,
        parameters: Floats,
        member_rows: Ints,
        sums: Floats,
        observations: Floats,
        rows: Ints,
        actions: Floats,
    ) -> None:
        """All rows share `state`, so each one's `hidden_state` is copied in and out."""
        for row in rows:
            for i in range(len(hidden_state)):
                hidden_state[i] = hidden_states[row, i]
            member = parameters[member_rows[row]]
            compute_action(state, member, observations[row], sums[row], actions[row])
            for i in range(len(hidden_state)):
                hidden_states[row, i] = hidden_state[i]

    label = f"block-{model_type.__name__}"
    return compile_specialised_kernel(label_closure(compute_actions, label), label)


@kernel
def _normalise_rows(
    observations: Floats,
    rows: Ints,
    mean: Floats,
    scale: Floats,
    clip: float,
    sums: Floats,
    inputs: np.ndarray,
) -> None:
    for index, row in enumerate(rows):
        normalise(observations[row], mean, scale, sums[row], inputs[index], clip)


@kernel
def _decode_rows(head: np.ndarray, outputs: Float32s, rows: Ints, actions: Floats) -> None:
    for index, row in enumerate(rows):
        decode_action(head, outputs[index], actions[row])
