"""Runs one block of episodes in a vector environment."""

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.problems.backends.base import Poll, SteppedEpisode
from mpi_es.problems.backends.batched import SeparateEpisodes, run_block
from mpi_es.problems.backends.block_policies import create_block_policy
from mpi_es.problems.backends.gymnasium import GymnasiumBackend
from mpi_es.problems.backends.vector import VectorEpisodes, VectorTraits
from mpi_es.problems.batch import Batch
from mpi_es.problems.environment import Environment
from mpi_es.tasks.vector import VectorSimulator


def run_vector_block(
    environment: Environment,
    simulator: VectorSimulator,
    traits: VectorTraits,
    batch: Batch,
    indices: Ints,
    moments: Ints,
    poll: Poll,
) -> Floats:
    """Return one record for each of the batch's episodes at `indices`."""
    model, layout = environment.policy_model, environment.metric_layout
    policy, seeds = create_block_policy(model, batch, indices), np.take(batch.seeds, indices)
    horizon, status = environment.limit_horizon(batch.horizon, batch.truncation_limit)
    limit = min(horizon, environment.step_limit or horizon), status
    if not (envs := simulator.separate_envs):
        episodes = VectorEpisodes(simulator, traits, model, layout, seeds, limit)
        return run_block(policy, episodes, moments, poll)

    def start_episode(row: int, *buffers: Floats) -> SteppedEpisode:
        backend = GymnasiumBackend(envs[row], model, layout)
        return backend.step_episode(int(seeds[row]), limit, *buffers)

    simulator.is_usable = False
    with SeparateEpisodes(model, layout, len(seeds)).start(start_episode, poll) as separate:
        records = run_block(policy, separate, moments, poll)
    simulator.is_usable = True
    return records
