"""The batched back end: a block of episodes in lockstep, with one forward pass per step.

A matrix product's rounding depends on its shape. The shape here depends only on which of the
block's episodes are still running, so a block gives the same records on any rank.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing

import numpy as np

from mpi_es.arrays import Float32s, Floats, Ints
from mpi_es.jit import kernel
from mpi_es.policies.actions import decode_action
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.normaliser import add_episode_kernel, create_sums, normalise
from mpi_es.problems.backends.base import POLL_SECONDS, Poll, SteppedEpisode
from mpi_es.problems.batch import Batch
from mpi_es.problems.records import RETURN, STEPS

# (index in the block, the buffers of its observation, action and record) -> the episode
StartEpisode = Callable[[int, Floats, Floats, Floats], SteppedEpisode]


def run_block(
    model: PolicyModel,
    batch: Batch,
    members: Ints,
    start_episode: StartEpisode,
    moments: Ints,
    poll: Poll,
    record_size: int,
) -> Floats:
    """One record for each entry of `members`."""
    assert batch.low_rank is not None
    count, size, head = len(members), model.observation_size, model.action_head
    block = model.create_block(batch.low_rank.mean, batch.low_rank.get_perturbations(members))
    observations, actions = np.zeros((count, size)), np.zeros((count, len(head)))
    inputs: np.ndarray = np.zeros((count, size), model.input_dtype)
    sums = np.tile(create_sums(size), (count, 1))
    records, rows, next_poll_time = np.zeros((count, record_size)), np.arange(count), 0.0
    with ExitStack() as stack:
        episodes = []
        for row in range(count):
            episodes.append(start_episode(row, observations[row], actions[row], records[row]))
            next(stack.enter_context(closing(episodes[-1])))
            poll()  # creating and resetting an environment can be slow
        while len(rows):
            _normalise_rows(observations, rows, batch.mean, batch.scale, model.clip, sums, inputs)
            _decode_rows(head, block.compute_outputs(inputs[: len(rows)]), rows, actions)
            for row in rows.tolist():
                next(episodes[row], None)
            if not (is_running := records[rows, STEPS] == 0).all():
                rows = rows[is_running]
                block.keep_rows(is_running)
            if (now := time.monotonic()) > next_poll_time:
                next_poll_time = now + POLL_SECONDS
                poll()
    for record, episode_sums in zip(records, sums, strict=True):
        add_episode_kernel(moments, episode_sums, int(record[STEPS]), record[RETURN])
    return records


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
