"""Statistics of a task's observations and rewards, from a few episodes of random actions."""

from statistics import median
from typing import NamedTuple

import gymnasium
import numpy as np

from mpi_es.arrays import Floats
from mpi_es.policies.network_model import NetworkModel
from mpi_es.policies.normaliser import MAX_DEVIATION
from mpi_es.policies.policy import Policy
from mpi_es.policies.spaces import remove_text_entries
from mpi_es.problems.batch import Task
from mpi_es.problems.trials import TrialRunner
from mpi_es.seeds import Stream, create_generator, draw_episode_seeds

EPISODE_COUNT, EPISODE_STEPS = 12, 100
ACTION_DEVIATION = 0.3  # of the outputs, where ±1 spans a bounded action's range
MIN_RELATIVE_DEVIATION = 1e-6  # below it, an input is constant apart from rounding


class InputStatistics(NamedTuple):
    observations: Floats  # one row per step
    is_varying: np.ndarray
    roughness: Floats  # RMS change per step, in standard deviations; √2 for white noise
    redundancy: Floats  # Σ of squared correlations with all inputs; 1 if independent
    median_reward: float


def measure_inputs(runner: TrialRunner) -> InputStatistics | None:
    """None if no episode completes, or no input varies. The run's seed has no effect."""
    episodes: list[Floats] = []
    rewards: list[float] = []
    for index in range(EPISODE_COUNT):
        try:
            with runner.limit_time(episode_count=1):
                episodes.append(_run_random_episode(runner.environment.env, index, rewards))
        except (Exception, SystemExit) as error:  # training applies --on-error to such errors
            runner.environment.discard_instance(Task(0))
            if isinstance(error, TimeoutError):
                break
    return compute_statistics(episodes, rewards) if episodes else None


def compute_statistics(episodes: list[Floats], rewards: list[float]) -> InputStatistics | None:
    observations = np.concatenate(episodes)
    is_valid = np.abs(observations) < MAX_DEVIATION  # outliers and NaN become the others' mean
    valid_mean = observations.sum(axis=0, where=is_valid) / np.maximum(is_valid.sum(axis=0), 1)
    episodes = [np.where(np.abs(x) < MAX_DEVIATION, x, valid_mean) for x in episodes]
    observations = np.concatenate(episodes)
    mean, deviation = observations.mean(axis=0), observations.std(axis=0)
    is_varying = deviation > MIN_RELATIVE_DEVIATION * np.abs(mean)
    if not is_varying.any():
        return None
    scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=is_varying)
    changes = np.concatenate([np.diff(x, axis=0) for x in episodes]) * scale
    standardized = (observations - mean) * scale / np.sqrt(len(observations))
    # With the smaller of the two Gram matrices, wide observations need no quadratic memory.
    projected = np.linalg.multi_dot([standardized, standardized.T, standardized])
    redundancy = np.maximum((standardized * projected).sum(axis=0), 1)
    roughness = np.sqrt((changes**2).mean(axis=0))
    return InputStatistics(observations, is_varying, roughness, redundancy, median(rewards))


def _run_random_episode(env: gymnasium.Env, index: int, rewards: list[float]) -> Floats:
    """The flat observations. The actions come from a linear policy with noise as its biases."""
    observation_space = remove_text_entries(env.observation_space)
    model = NetworkModel("linear", (), True, observation_space, env.action_space)
    size, rng = model.observation_size, create_generator(0, Stream.CALIBRATION, index)
    policy = Policy(model, np.zeros(model.dim), mean=np.zeros(size), scale=np.zeros(size))
    observation, _ = env.reset(seed=int(draw_episode_seeds(0, Stream.SEARCH, index, 1)[0]))
    policy.write_observation(observation)
    rows = [policy.flat_observation.copy()]
    for outputs in rng.normal(0, ACTION_DEVIATION, (EPISODE_STEPS, model.output_count)):
        policy.parameters[-len(outputs) :] = outputs
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        policy.write_observation(observation)
        rows.append(policy.flat_observation.copy())
        rewards.append(float(reward))
        if terminated or truncated:
            break
    return np.array(rows)
