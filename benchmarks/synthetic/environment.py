"""Runs a synthetic task as a Gymnasium environment, and on the compiled back end."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from mpi_es.arrays import Floats, Ints
from mpi_es.jit import jitable, label_closure
from mpi_es.tasks.compiled import COMPILED_TASK_MODULES
from mpi_es.tasks.simulator import Simulator


class SyntheticTask(NamedTuple):
    """The seed determines a table of inputs, with one row per step and one more for the end."""

    name: str
    assumption: str  # the one that the task violates
    draw_inputs: Callable[[np.random.Generator, int], Floats]  # (generator, row count)
    # (step index, observation, action, memory) -> (reward, terminated). It may change `memory`.
    compute_reward: Callable[[int, Floats, Floats, Floats], tuple[float, bool]]
    action_space: gymnasium.Space
    step_limit: int
    optimum: float  # of the expected return
    hidden_input_count: int = 0  # the first row's last inputs only initialize `memory`
    observed_memory_size: int = 0  # these first entries of `memory` follow the inputs


class State(NamedTuple):
    inputs: Floats  # one row per step
    memory: Floats
    observation: Floats
    step_index: Ints  # one entry


@jitable
def write_observation(state: State, observation: Floats) -> None:
    input_count = state.inputs.shape[1]
    for i in range(len(observation)):
        is_input = i < input_count
        value = state.inputs[state.step_index[0], i] if is_input else state.memory[i - input_count]
        observation[i] = state.observation[i] = value


@jitable
def begin_episode(state: State, start: Floats, observation: Floats) -> None:
    row_count, input_count = state.inputs.shape
    for row in range(row_count):
        for i in range(input_count):
            state.inputs[row, i] = start[row * input_count + i]
    for i in range(len(state.memory)):
        state.memory[i] = start[row_count * input_count + i]
    state.step_index[0] = 0
    write_observation(state, observation)


@functools.cache
def create_step(compute_reward: Callable[..., tuple[float, bool]]) -> Any:
    def step(state: State, action: Floats, observation: Floats) -> tuple[float, bool]:
        result = compute_reward(state.step_index[0], state.observation, action, state.memory)
        state.step_index[0] += 1
        write_observation(state, observation)
        return result

    return jitable(label_closure(step, compute_reward.__name__))


class SyntheticEnv(gymnasium.Env):
    def __init__(self, task: SyntheticTask) -> None:
        self.task, self.action_space = task, task.action_space
        table = task.draw_inputs(np.random.default_rng(0), task.step_limit + 1)
        input_count = table.shape[1] - task.hidden_input_count
        size = input_count + task.observed_memory_size
        self.observation_space = Box(-np.inf, np.inf, (size,), np.float64)
        inputs, memory = np.zeros((len(table), input_count)), np.zeros(task.hidden_input_count + 1)
        self.state = State(inputs, memory, np.zeros(size), np.zeros(1, np.int64))

    def sample_start(self, seed: int | None) -> Floats:
        """Return the inputs, and then the memory, whose last entry starts at 0."""
        row_count, input_count = self.state.inputs.shape
        table = self.task.draw_inputs(np.random.default_rng(seed), row_count)
        return np.concatenate((table[:, :input_count].ravel(), table[0, input_count:], [0.0]))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, dict]:
        super().reset(seed=seed)
        observation = np.empty_like(self.state.observation)
        begin_episode(self.state, self.sample_start(seed), observation)
        return observation, {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict]:
        observation, step = np.empty_like(self.state.observation), self.task.compute_reward
        reward, terminated = create_step(step)(self.state, np.array(action, ndmin=1), observation)
        return observation, float(reward), bool(terminated), False, {}


def create_simulator(env: SyntheticEnv) -> Simulator:
    function = env.task.compute_reward
    sources = b"".join(Path(file).read_bytes() for file in (__file__, inspect.getfile(function)))
    name = f"{function.__name__}-{hashlib.sha256(sources).hexdigest()[:12]}"
    state = State(*map(np.copy, env.state))
    functions = env.sample_start, begin_episode, create_step(function)
    return Simulator(name, state, *functions, frozenset())


def register_task(task: SyntheticTask) -> None:
    COMPILED_TASK_MODULES[f"{__name__}.{SyntheticEnv.__name__}"] = __name__
    gymnasium.register(
        f"{task.name}-v0", functools.partial(SyntheticEnv, task), max_episode_steps=task.step_limit
    )
