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
from mpi_es.problems.backends.info import MetricAccumulator, measure_info_sizes
from mpi_es.problems.metrics import NO_METRICS, InfoSizes, MetricLayout
from mpi_es.problems.records import METRICS, RETURN, STEPS, Status, StepLimit

InfoHandler = Callable[[Any], None]


class GymnasiumBackend:
    def __init__(
        self,
        env: gymnasium.Env,
        model: PolicyModel,
        metric_layout: MetricLayout = NO_METRICS,
        make_episode_env: Callable[[], gymnasium.Env] | None = None,
    ) -> None:
        """With `make_episode_env`, each episode runs in a new environment instead of `env`."""
        self._env, self._model, self._make_episode_env = env, model, make_episode_env
        self._has_diverged = create_divergence_check(env)
        self._metric_layout = metric_layout
        self._convert_fatal_errors: Callable[[], AbstractContextManager[None]] = nullcontext
        if self._has_diverged:
            from mpi_es.tasks.mujoco.errors import convert_fatal_errors

            self._convert_fatal_errors = convert_fatal_errors

    def run_episodes(self, episodes: Episodes, poll: Poll) -> Floats:
        with self._convert_errors():
            return self._run_episodes(episodes, poll)

    def step_episode(
        self, seed: int, limit: StepLimit, observation: Floats, action: Floats, record: Floats
    ) -> SteppedEpisode:
        write_observation = self._model.create_observation_writer(observation)
        with self._convert_errors(), self._open_episode_env() as env:
            yield from self._iterate_episode(env, seed, limit, write_observation, action, record)

    def find_info_sizes(self, episodes: Episodes) -> InfoSizes:
        sizes: dict[str, int] = {}
        with self._convert_errors():
            self._run_episodes(
                episodes, lambda: None, lambda x: sizes.update(measure_info_sizes(x))
            )
        return sizes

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

    def _run_episodes(
        self, episodes: Episodes, poll: Poll, on_info: InfoHandler | None = None
    ) -> Floats:
        limit, next_poll_time = (episodes.horizon, episodes.horizon_status), 0.0
        records = np.full((len(episodes.seeds), METRICS + self._metric_layout.size), np.nan)
        for index, seed in enumerate(episodes.seeds.tolist()):
            policy, record = self._load_policy(episodes, index), records[index]
            policy.reset()
            arguments = policy.write_observation, policy.flat_action, record, on_info
            with self._open_episode_env() as env:
                for _ in self._iterate_episode(env, seed, limit, *arguments):
                    policy.compute_action()
                    if (now := time.monotonic()) > next_poll_time:
                        next_poll_time = now + POLL_SECONDS
                        poll()
            add_episode_kernel(episodes.moments, policy.sums, int(record[STEPS]), record[RETURN])
        return records

    def _iterate_episode(
        self,
        env: gymnasium.Env,
        seed: int,
        limit: StepLimit,
        write_observation: Callable[[Any], None],
        action: Floats,
        record: Floats,
        on_info: InfoHandler | None = None,
    ) -> SteppedEpisode:
        """`on_info` receives each step's `info` in place of the metrics."""
        horizon, horizon_status = limit
        metrics = MetricAccumulator(self._metric_layout)
        on_info = on_info or (metrics.add_step if metrics.needs_steps else None)
        has_diverged, read_action = self._has_diverged, self._read_action
        obs = validation.read_reset_result(env.reset(seed=seed))
        total, step_count, is_running, info = 0.0, 0, True, None
        while is_running and step_count < horizon:
            write_observation(obs)
            yield
            result = env.step(read_action(action))
            try:  # costs nothing unless it raises
                obs, reward, terminated, truncated, info = result
                reward, is_running = float(reward), not (terminated or truncated)
            except (TypeError, ValueError):
                obs, reward, is_running, info = validation.read_step_result(result)
            step_count += 1
            if has_diverged and has_diverged():
                metrics.write_metrics(None, record[METRICS:])
                record[:METRICS] = total, step_count, Status.DIVERGED
                return
            total += reward
            if on_info:
                on_info(info)
        metrics.write_metrics(info, record[METRICS:])
        record[:METRICS] = total, step_count, horizon_status if is_running else Status.COMPLETED


def create_divergence_check(env: gymnasium.Env) -> Callable[[], bool] | None:
    """For a MuJoCo environment, a check for an invalid state, after which MuJoCo resets itself."""
    mujoco, data = sys.modules.get("mujoco"), getattr(env.unwrapped, "data", None)
    if mujoco is None or not isinstance(data, mujoco.MjData):
        return None
    from mpi_es.tasks.mujoco.engine import get_warning_counts, is_state_valid_kernel

    warning_counts, qvel = get_warning_counts(data), data.qvel
    return lambda: not is_state_valid_kernel(warning_counts, qvel)
