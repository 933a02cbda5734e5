"""The time that one of the executor's rounds would take on a job of another size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.distributed.work_stealing import compute_slice_start
from mpi_es.jit import kernel
from mpi_es.problems.batch import Batch
from mpi_es.seeds import Stream

# Assumptions about the cluster.
NODE_SIZE = 64
MESSAGE_SECONDS = 10e-6  # the software's cost of one step of a collective
LATENCY_SECONDS = 10e-6  # added to a step that crosses nodes
BYTES_PER_SECOND = 1e9


class JobLayout(NamedTuple):
    """Consecutive ranks fill one node after another."""

    rank_count: int
    node_size: int = NODE_SIZE
    latency_seconds: float = LATENCY_SECONDS


class Round(NamedTuple):
    """The measurements of one call of `RolloutExecutor.run_episodes`."""

    batches: Sequence[Batch]
    block_sizes: Sequence[int]  # one per batch
    step_counts: Floats  # one per episode, over all batches
    episode_seconds: Floats  # the episodes of one claim have equal shares of its duration
    preparation_seconds: float  # what a rank spends before its first evaluation episode
    reduced_bytes: int
    gathered_bytes: int


def estimate_round_seconds(measured: Round, layouts: Sequence[JobLayout]) -> Floats:
    """Return the time of the round's episodes and collectives on each of the `layouts`."""
    blocks, start_index = [], 0
    for batch, block_size in zip(measured.batches, measured.block_sizes, strict=True):
        part = slice(start_index, start_index := start_index + batch.seeds.size)
        seconds, step_counts = measured.episode_seconds[part], measured.step_counts[part]
        blocks.append(_estimate_block_seconds(batch, block_size, seconds, step_counts))
    is_search = [batch.stream == Stream.SEARCH for batch in measured.batches]
    arguments = (
        np.concatenate(blocks),
        np.array([len(seconds) for seconds in blocks]),
        np.where(is_search, 0.0, measured.preparation_seconds),
    )
    return np.array(
        [
            simulate_episodes(*arguments, layout)
            + _estimate_collective_seconds(measured, any(is_search), layout)
            for layout in layouts
        ]
    )


def simulate_episodes(
    block_seconds: Floats, block_counts: Ints, preparation_seconds: Floats, layout: JobLayout
) -> float:
    """Return when the last block ends. The two middle arguments have one entry per batch."""
    scratch = np.empty(layout.node_size), np.empty((3, layout.node_size), np.int64)
    return _simulate_claims(
        block_seconds, block_counts, preparation_seconds, layout.rank_count, *scratch
    )


def _estimate_block_seconds(
    batch: Batch, block_size: int, seconds: Floats, step_counts: Floats
) -> Floats:
    """Use lengths where they determine the cost, since a single duration includes preemption."""
    if block_size > 1:
        return np.add.reduceat(seconds, np.arange(0, len(seconds), block_size))
    if (step_counts <= 1).all():  # the calls of an objective
        return seconds
    task_environments = np.array([task.env_index for task in batch.tasks])
    environments = np.broadcast_to(task_environments[:, None], batch.seeds.shape).ravel()
    step_totals = np.maximum(np.bincount(environments, step_counts), 1)
    return step_counts * (np.bincount(environments, seconds) / step_totals)[environments]


def _estimate_collective_seconds(measured: Round, has_search: bool, layout: JobLayout) -> float:
    """One allreduce and one allgather, and after an update the allreduce of its checksum."""
    if not (step_count := (layout.rank_count - 1).bit_length()):
        return 0.0
    remote_step_count = (math.ceil(layout.rank_count / layout.node_size) - 1).bit_length()
    allreduce_count = 1 + has_search
    # Bruck's allgather is not aligned with the nodes, so one more of its steps crosses them.
    hop_count = (allreduce_count + 1) * remote_step_count + (0 < remote_step_count < step_count)
    byte_count = 2 * measured.reduced_bytes + measured.gathered_bytes
    return (
        (allreduce_count + 1) * step_count * MESSAGE_SECONDS
        + hop_count * layout.latency_seconds
        + byte_count / BYTES_PER_SECOND
    )


@kernel
def _simulate_claims(
    block_seconds: Floats,
    block_counts: Ints,
    preparation_seconds: Floats,
    rank_count: int,
    end_times: Floats,
    scratch: Ints,
) -> float:
    """Replay `WorkStealingScheduler` on each node. The last two arguments are working memory."""
    next_blocks, stop_blocks, is_prepared = scratch[0], scratch[1], scratch[2]
    last_end_time, node_count = 0.0, (rank_count - 1) // len(end_times) + 1
    last_node_size = rank_count - (node_count - 1) * len(end_times)
    for node in range(node_count):
        node_size, offset = len(end_times) if node < node_count - 1 else last_node_size, 0
        for rank in range(node_size):
            end_times[rank], is_prepared[rank] = 0.0, 0
        for batch in range(len(block_counts)):
            claim_count = 0
            for rank in range(node_size):
                index = rank * (node_count - 1) + min(rank, last_node_size) + node
                arguments = offset, block_counts[batch], rank_count
                next_blocks[rank] = compute_slice_start(index, *arguments)
                stop_blocks[rank] = compute_slice_start(index + 1, *arguments)
                claim_count += stop_blocks[rank] - next_blocks[rank]
            for _ in range(claim_count):
                rank = 0  # the one that is free first
                for other in range(node_size):
                    if end_times[other] < end_times[rank]:
                        rank = other
                owner = rank
                while next_blocks[owner] == stop_blocks[owner]:
                    owner = (owner + 1) % node_size
                if preparation_seconds[batch] and not is_prepared[rank]:
                    end_times[rank] += preparation_seconds[batch]
                    is_prepared[rank] = 1
                end_times[rank] += block_seconds[offset + next_blocks[owner]]
                next_blocks[owner] += 1
                last_end_time = max(last_end_time, end_times[rank])
            offset += block_counts[batch]
    return last_end_time
