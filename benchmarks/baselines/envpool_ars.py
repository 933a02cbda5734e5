"""ARS V2-t (Mania et al. 2018, algorithm 2) on EnvPool, with a generation in one batch.

Each core has its own process and pool. That is faster than one pool with a thread per core,
which idles while Python computes the actions.
"""

import functools
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import envpool
import numpy as np

from benchmarks.baselines.ars_settings import ARS_SETTINGS
from benchmarks.baselines.policy import DensePolicy, Progress

MAX_EVALUATION_EPISODES = 48  # This exceeds `confirm_episodes` of every preset.
# The returns, the lengths, and the sums of the observations and of their squares.
Episodes = tuple[np.ndarray, np.ndarray, np.ndarray]


def create_pool(task: str, size: int, seed: int, core: int) -> None:
    """Initialize a worker. Python and the pool's thread alternate fastest on a single core."""
    global pool
    os.sched_setaffinity(0, {core})
    pool = envpool.make_gymnasium(task, num_envs=size, num_threads=1, seed=seed)


def run_episodes(weights: np.ndarray, mean: np.ndarray, std: np.ndarray) -> Episodes:
    """Run one episode per weight matrix in this worker's pool."""
    returns, lengths = np.zeros(len(weights)), np.zeros(len(weights), int)
    low, high = pool.action_space.low, pool.action_space.high
    active_ids, moments = np.arange(len(weights), dtype=np.int32), np.zeros((2, len(mean)))
    weights = weights / std
    observations, _ = pool.reset(active_ids)
    while len(active_ids):
        # The sums are updated only when an episode ends, because Python dominates a step's cost.
        observation_log, rewards = [], []
        while True:
            observation_log.append(observations)
            actions = (weights @ (observations - mean)[:, :, None])[:, :, 0].clip(low, high)
            observations, reward, terminated, truncated, _ = pool.step(actions, active_ids)
            rewards.append(reward)
            if (done := terminated | truncated).any():
                break
        block = np.concatenate(observation_log)
        moments += block.sum(0), np.einsum("ij,ij->j", block, block)
        returns[active_ids] += np.sum(rewards, 0, dtype=float)
        lengths[active_ids] += len(rewards)
        active_ids, weights, observations = active_ids[~done], weights[~done], observations[~done]
    return returns, lengths, moments


def distribute_episodes(
    workers: list[ProcessPoolExecutor], weights: np.ndarray, mean: np.ndarray, std: np.ndarray
) -> Episodes:
    batches = zip(workers, np.array_split(weights, len(workers)), strict=True)
    futures = [worker.submit(run_episodes, x, mean, std) for worker, x in batches if len(x)]
    returns, lengths, moments = zip(*(future.result() for future in futures), strict=True)
    return np.concatenate(returns), np.concatenate(lengths), sum(moments)


def evaluate_policy(
    workers: list[ProcessPoolExecutor], policy: DensePolicy, episode_count: int
) -> list[float]:
    [(weights, _)] = policy.layers
    copies = np.stack([weights] * episode_count)
    return distribute_episodes(workers, copies, policy.mean, policy.std)[0].tolist()


def run_search(task: str, seed: int, core_count: int) -> Iterator[Progress]:
    size = -(-max(2 * ARS_SETTINGS[task].pair_count, MAX_EVALUATION_EPISODES) // core_count)
    context, workers = multiprocessing.get_context("fork"), []
    with ExitStack() as stack:
        for index, core in enumerate(sorted(os.sched_getaffinity(0))[:core_count]):
            # The environments of a pool have consecutive seeds.
            arguments = task, size, (seed * core_count + index) * size, core
            worker = ProcessPoolExecutor(1, context, create_pool, arguments)
            workers.append(stack.enter_context(worker))
        yield from _run_generations(task, seed, workers)


def _run_generations(
    task: str, seed: int, workers: list[ProcessPoolExecutor]
) -> Iterator[Progress]:
    ars, spec, rng = ARS_SETTINGS[task], envpool.make_spec(task), np.random.default_rng(seed)
    [input_count], [action_count] = spec.observation_space.shape, spec.action_space.shape
    weights = np.zeros((action_count, input_count))
    mean, std = np.zeros(input_count), np.ones(input_count)
    total_moments, step_count = np.zeros((2, input_count)), 0
    evaluate = functools.partial(evaluate_policy, workers)
    while True:
        noise = rng.standard_normal((ars.pair_count, *weights.shape))
        members = weights + ars.sigma * np.concatenate([noise, -noise])
        returns, lengths, moments = distribute_episodes(workers, members, mean, std)
        fitness = (returns - ars.survival_bonus * lengths).reshape(2, ars.pair_count)
        elite = np.argsort(-fitness.max(0))[: ars.elite_count]
        gradient = np.tensordot(fitness[0, elite] - fitness[1, elite], noise[elite], 1) / len(elite)
        weights = weights + ars.learning_rate * gradient / (fitness[:, elite].std() + 1e-8)
        total_moments += moments
        step_count += lengths.sum()
        if ars.normalize:
            mean, mean_square = total_moments / step_count
            std = np.sqrt(np.maximum(mean_square - mean**2, 0))
            std[std < 1e-7] = np.inf  # As in the paper, a constant input is ignored.
        yield Progress(DensePolicy([(weights, 0.0)], mean, std), returns.max(), evaluate)
