"""The Gymnasium back end: any environment, through its own `reset` and `step`."""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any

import gymnasium
import numpy as np

from mpi_es.arrays import Floats, is_shared
from mpi_es.policies.actions import create_action_reader
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.normaliser import add_episode_kernel
from mpi_es.policies.policy import Policy
from mpi_es.problems.backends import validation
from mpi_es.problems.backends.base import POLL_SECONDS, Episodes, Poll, SteppedEpisode
from mpi_es.problems.records import DESCRIPTOR, Status


class GymnasiumBackend:
    def __init__(
        self,
        env: gymnasium.Env,
        model: PolicyModel,
        make_episode_env: Callable[[], gymnasium.Env] | None = None,
    ) -> None:
        """With `make_episode_env`, each episode runs in a new environment instead of `env`."""
        self._env, self._model, self._make_episode_env = env, model, make_episode_env
        self._has_diverged = create_divergence_check(env)
        self._last_info: Any = None
        self._convert_fatal_errors: Callable[[], AbstractContextManager[None]] = nullcontext
        if self._has_diverged:
            from mpi_es.tasks.mujoco.errors import convert_fatal_errors

            self._convert_fatal_errors = convert_fatal_errors

    def run_episodes(self, episodes: Episodes, poll: Poll) -> Floats:
        with self._convert_errors():
            return self._run_episodes(episodes, poll)

    def step_episode(
        self, seed: int, horizon: int, horizon_status: int, observation: Floats, action: Floats
    ) -> SteppedEpisode:
        write_observation = self._model.create_observation_writer(observation)
        with self._convert_errors(), self._open_episode_env() as env:
            obs = validation.read_reset_result(env.reset(seed=seed))
            total, step_count, is_running = 0.0, 0, True
            while is_running and step_count < horizon:
                write_observation(obs)
                yield
                result = env.step(self._read_action(action))
                obs, reward, is_running, _ = validation.read_step_result(result)
                step_count += 1
                if self._has_diverged and self._has_diverged():
                    return total, step_count, Status.DIVERGED
                total += reward
        return total, step_count, horizon_status if is_running else Status.COMPLETED

    def get_descriptor_size(self) -> int:
        descriptor = validation.read_descriptor(self._last_info)
        return 0 if descriptor is None else len(descriptor)

    @functools.cached_property
    def _read_action(self) -> Callable[[Floats], Any]:
        return create_action_reader(self._model.action_space)

    @functools.cached_property
    def _reusable_policy(self) -> Policy:
        size = self._model.observation_size
        return Policy(self._model, np.zeros(self._model.dim), np.zeros(size), np.ones(size))

    def _load_policy(self, episodes: Episodes, index: int) -> Policy:
        parameters = episodes.parameters[episodes.rows[index]]
        if is_shared(parameters):
            return Policy(self._model, parameters, episodes.mean, episodes.scale)
        policy = self._reusable_policy
        policy.parameters[:] = parameters
        policy.mean[:], policy.scale[:] = episodes.mean, episodes.scale
        return policy

    def _open_episode_env(self) -> AbstractContextManager[gymnasium.Env]:
        make_env = self._make_episode_env
        return closing(make_env()) if make_env else nullcontext(self._env)

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            with self._convert_fatal_errors():
                yield
        except (TypeError, ValueError) as error:
            validation.convert_wrapper_error(error)
            raise

    def _run_episodes(self, episodes: Episodes, poll: Poll) -> Floats:
        descriptor_size = episodes.descriptor_size
        records = np.full((len(episodes.seeds), DESCRIPTOR + descriptor_size), np.nan)
        for index, seed in enumerate(episodes.seeds.tolist()):
            policy = self._load_policy(episodes, index)
            with self._open_episode_env() as env:
                outcome = self._run_episode(env, policy, seed, episodes, poll)
            records[index, :DESCRIPTOR] = total, step_count, status = outcome
            if descriptor_size and status != Status.DIVERGED:
                descriptor = validation.read_descriptor(self._last_info, descriptor_size)
                records[index, DESCRIPTOR:] = np.nan if descriptor is None else descriptor
            add_episode_kernel(episodes.moments, policy.sums, step_count, total)
        return records

    def _run_episode(
        self, env: gymnasium.Env, policy: Policy, seed: int, episodes: Episodes, poll: Poll
    ) -> tuple[float, int, int]:
        """Returns (return, step count, status)."""
        has_diverged, horizon = self._has_diverged, episodes.horizon
        obs = validation.read_reset_result(env.reset(seed=seed))
        policy.reset()
        total, step_count, next_poll_time = 0.0, 0, 0.0
        while True:
            result = env.step(policy(obs))
            try:  # costs nothing unless it raises
                obs, reward, terminated, truncated, info = result
                reward, is_running = float(reward), not (terminated or truncated)
            except (TypeError, ValueError):
                obs, reward, is_running, info = validation.read_step_result(result)
            step_count += 1
            if has_diverged and has_diverged():
                self._last_info = info
                return total, step_count, Status.DIVERGED
            total += reward
            if not is_running or step_count >= horizon:
                self._last_info = info
                status = episodes.horizon_status if is_running else Status.COMPLETED
                return total, step_count, status
            if (now := time.monotonic()) > next_poll_time:
                next_poll_time = now + POLL_SECONDS
                poll()


def create_divergence_check(env: gymnasium.Env) -> Callable[[], bool] | None:
    """For a MuJoCo environment, a check for an invalid state, after which MuJoCo resets itself."""
    mujoco, data = sys.modules.get("mujoco"), getattr(env.unwrapped, "data", None)
    if mujoco is None or not isinstance(data, mujoco.MjData):
        return None
    from mpi_es.tasks.mujoco.engine import get_warning_counts, is_state_valid_kernel

    warning_counts, qvel = get_warning_counts(data), data.qvel
    return lambda: not is_state_valid_kernel(warning_counts, qvel)
