"""The compiled back end: whole episodes in one Numba loop."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.compat.numba_references import pass_by_reference
from mpi_es.jit import compile_entry_point, compile_specialised_kernel, label_closure
from mpi_es.policies.model import PolicyModel
from mpi_es.policies.normaliser import add_episode, create_sums
from mpi_es.problems.backends.base import NO_LIMIT, POLL_SECONDS, Episodes, Poll, SteppedEpisode
from mpi_es.problems.backends.compiled_metrics import attach_metrics
from mpi_es.problems.metrics import DESCRIPTOR_KEY, NO_METRICS, InfoSizes, MetricLayout
from mpi_es.problems.records import METRICS, RETURN, STATUS, STEPS, Status, StepLimit
from mpi_es.tasks.simulator import Simulator

START_CACHE_SIZE = 4096  # members share their seeds, and a reset can cost more than its episode
_DIVERGED = Status.DIVERGED.value


pass_by_reference(Episodes)


@pass_by_reference
class LoopState(NamedTuple):
    """Lets the loop return in the middle of an episode, and continue in the next call."""

    episode_index: Ints  # one entry
    obs: Floats
    action: Floats
    sums: Floats


@functools.cache
def _create_loop(
    task_name: str | None,
    begin: Callable[..., Any],
    step: Callable[..., Any],
    finish: Callable[..., Any],
    model_type: type[PolicyModel],
) -> Any:
    reset_state, compute_action = model_type.reset_state, model_type.compute_action

    def run_episodes(
        sim: Any,
        policy_state: Any,
        episodes: Episodes,
        starts: Floats,
        loop_state: LoopState,
        records: Floats,
        step_budget: int,
    ) -> bool:
        """Take at most `step_budget` steps. Returns whether all episodes are done."""
        obs, action, sums = loop_state.obs, loop_state.action, loop_state.sums
        for index in range(loop_state.episode_index[0], len(records)):
            parameters, record = episodes.parameters[episodes.rows[index]], records[index]
            total, step_count, terminated, done = record[RETURN], int(record[STEPS]), False, False
            if step_count == 0:
                begin(sim, starts[index], obs)
                reset_state(policy_state)
                sums[:] = 0.0
            while step_budget and not done:
                compute_action(policy_state, parameters, obs, sums, action)
                reward, terminated = step(sim, action, obs)
                total, step_count, step_budget = total + reward, step_count + 1, step_budget - 1
                done = terminated or step_count >= episodes.horizon
            record[RETURN], record[STEPS] = total, step_count
            if not done:
                loop_state.episode_index[0] = index
                return False
            if finish(sim, record[METRICS:]):
                record[STATUS] = _DIVERGED
            elif not terminated:
                record[STATUS] = episodes.horizon_status
            add_episode(episodes.moments, sums, step_count, total)
        return True

    label = f"{task_name or step.__qualname__}-{model_type.__name__}"
    return compile_specialised_kernel(label_closure(run_episodes, label), task_name and label)


@functools.cache
def _create_transition(
    task_name: str | None,
    begin: Callable[..., Any],
    step: Callable[..., Any],
    finish: Callable[..., Any],
) -> Any:
    def run_transition(
        sim: Any, start: Floats, action: Floats, obs: Floats, metrics: Floats, steps_left: int
    ) -> tuple[float, bool, bool]:
        """Begin an episode if `steps_left` is 0. Returns (reward, terminated, diverged)."""
        if steps_left == 0:
            begin(sim, start, obs)
            return 0.0, False, False
        reward, terminated = step(sim, action, obs)
        return reward, terminated, (terminated or steps_left == 1) and finish(sim, metrics)

    label = f"{task_name or step.__qualname__}-transition"
    return compile_specialised_kernel(label_closure(run_transition, label), task_name and label)


class CompiledBackend:
    def __init__(
        self,
        simulator: Simulator,
        model: PolicyModel,
        step_limit: int | None,
        metric_layout: MetricLayout = NO_METRICS,
    ) -> None:
        self._simulator = simulator = attach_metrics(simulator, metric_layout)
        self._step_limit, self.metric_layout = step_limit or NO_LIMIT, metric_layout
        self._get_start = functools.lru_cache(START_CACHE_SIZE)(simulator.sample_start)
        # A block has one back end per episode, which needs only the current generation's seeds.
        self._get_recent_start = functools.lru_cache(16)(simulator.sample_start)
        functions = simulator.begin, simulator.step, simulator.finish
        self._loop = _create_loop(simulator.name, *functions, type(model))  # type: ignore[arg-type]
        self._entry_points: dict[Any, Any] = {}  # the loop's by the parameters' dtype
        self._transition_entry_point: Any = None
        size = model.observation_size
        self._mean, self._scale = np.zeros(size), np.ones(size)
        self._policy_state = model.create_state(self._mean, self._scale)
        self.loop_state = LoopState(
            np.zeros(1, np.int64),
            np.zeros(size),
            np.zeros(len(model.action_head)),
            create_sums(size),
        )
        self._step_budget = 16  # adapted so that a call takes about POLL_SECONDS

    def run_episodes(self, episodes: Episodes, poll: Poll) -> Floats:
        records, run_steps = self._bind_loop(episodes)
        while True:
            start_time = time.perf_counter()
            if run_steps(self._step_budget):
                return records
            ratio = POLL_SECONDS / (time.perf_counter() - start_time)
            self._step_budget = 1 + int(self._step_budget * min(ratio, 2.0))
            poll()

    def step_episode(
        self, seed: int, limit: StepLimit, observation: Floats, action: Floats, record: Floats
    ) -> SteppedEpisode:
        simulator, (horizon, horizon_status) = self._simulator, limit
        start = self._get_recent_start(seed)
        arguments = simulator.sim, start, action, observation, record[METRICS:]
        if self._transition_entry_point is None:
            functions = simulator.begin, simulator.step, simulator.finish
            transition = _create_transition(simulator.name, *functions)
            self._transition_entry_point = compile_entry_point(transition, *arguments, 0)
        run_transition = functools.partial(self._transition_entry_point, *arguments)
        run_transition(0)
        total, step_count, horizon = 0.0, 0, min(horizon, self._step_limit)
        terminated = has_diverged = False
        while not terminated and step_count < horizon:
            yield
            reward, terminated, has_diverged = run_transition(horizon - step_count)
            total, step_count = total + reward, step_count + 1
        status = Status.COMPLETED if terminated else horizon_status
        record[:METRICS] = total, step_count, _DIVERGED if has_diverged else status

    def find_info_sizes(self, episodes: Episodes) -> InfoSizes:
        sizes, descriptor_size = self._simulator.info_sizes, self._simulator.descriptor_size
        return {**sizes, DESCRIPTOR_KEY: descriptor_size} if descriptor_size else sizes

    def get_first_observation(self, episodes: Episodes) -> Floats:
        _, run_steps = self._bind_loop(episodes)
        run_steps(0)
        return self.loop_state.obs.copy()

    def iterate_steps(self, episodes: Episodes) -> Iterator[tuple[Floats, Floats, float, bool]]:
        """Run one episode, and yield (action, observation, cumulative reward, done) per step."""
        (records, run_steps), done = self._bind_loop(episodes), False
        while not done:
            done = run_steps(1)
            yield (
                self.loop_state.action.copy(),
                self.loop_state.obs.copy(),
                records[0, RETURN],
                done,
            )

    def _bind_loop(self, episodes: Episodes) -> tuple[Floats, Callable[[int], bool]]:
        """Zeroed records, and the loop that fills them as a function of the step budget."""
        self._mean[:], self._scale[:] = episodes.mean, episodes.scale
        self.loop_state.episode_index[0] = 0
        if episodes.horizon > self._step_limit:
            episodes = episodes._replace(horizon=self._step_limit)
        starts = np.array([self._get_start(seed) for seed in episodes.seeds.tolist()])
        records = np.zeros((len(starts), METRICS + self.metric_layout.size))
        sim = self._simulator.sim
        arguments = (sim, self._policy_state, episodes, starts, self.loop_state, records)
        if (dtype := episodes.parameters.dtype) not in self._entry_points:
            self._entry_points[dtype] = compile_entry_point(self._loop, *arguments, 1)
        return records, functools.partial(self._entry_points[dtype], *arguments)
