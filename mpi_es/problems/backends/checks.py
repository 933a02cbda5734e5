"""Compares the compiled back end with Gymnasium, step by step, on a trial episode."""

import itertools

import gymnasium
import numpy as np

from mpi_es.arrays import Floats
from mpi_es.policies.actions import create_action_reader
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.normaliser import create_moments
from mpi_es.problems.backends.base import NO_LIMIT, Episodes
from mpi_es.problems.backends.compiled import CompiledBackend
from mpi_es.problems.backends.gymnasium import create_divergence_check
from mpi_es.problems.backends.info import MetricAccumulator
from mpi_es.problems.records import METRICS

TRIAL_STEPS = 40


def create_trial_episodes(model: PolicyModel, seeds: list[int], horizon: int) -> Episodes:
    """Episodes of one random policy, whose actions vary and are not all saturated."""
    size = model.observation_size
    parameters = np.random.default_rng(seeds).normal(0, size**-0.5, (1, model.dim))
    rows = np.zeros(len(seeds), np.int64)
    normaliser = np.zeros(size), np.ones(size)
    return Episodes(parameters, rows, np.array(seeds), *normaliser, horizon, create_moments(0))


def find_first_difference(
    env: gymnasium.Env,
    backend: CompiledBackend,
    model: PolicyModel,
    seed: int = 0,
    step_count: int = TRIAL_STEPS,
) -> str | None:
    """Where Gymnasium first disagrees with the compiled task, given the same seed and actions."""
    episode = create_trial_episodes(model, [seed], NO_LIMIT)
    first_obs = backend.get_first_observation(episode)
    trace = list(itertools.islice(backend.iterate_steps(episode), step_count))
    if not _are_observations_close(first_obs, env.reset(seed=seed)[0]):
        return "the first observation"
    read_action, has_diverged = create_action_reader(env.action_space), create_divergence_check(env)
    previous_total, metrics = 0.0, MetricAccumulator(backend.metric_layout)
    for step, (action, obs, total, done) in enumerate(trace, 1):
        expected_obs, reward, terminated, truncated, info = env.step(read_action(action))
        if has_diverged and has_diverged() and done:  # Gymnasium observes MuJoCo's reset state
            return None
        if not _are_observations_close(obs, expected_obs):
            return f"the observation at step {step}"
        # Gymnasium sums the control cost in float32.
        if not np.isclose(total - previous_total, float(reward), rtol=1e-5, atol=1e-5):
            return f"the reward at step {step}"
        if done != (terminated or truncated):
            return f"the end of the episode at step {step}"
        previous_total = total
        metrics.add_step(info)
    if not backend.metric_layout.size:
        return None
    [record] = backend.run_episodes(episode._replace(horizon=len(trace)), lambda: None)
    metrics.write_metrics(info, expected := np.empty(backend.metric_layout.size))
    is_equal = np.isclose(record[METRICS:], expected, rtol=1e-5, atol=1e-5, equal_nan=True)
    return (
        None if is_equal.all() else f"the metric {backend.metric_layout.names[is_equal.argmin()]}"
    )


def _are_observations_close(actual: Floats, expected: np.ndarray) -> bool:
    expected = expected.ravel()
    return actual.size == expected.size and np.allclose(actual, expected, rtol=1e-9, atol=1e-9)
