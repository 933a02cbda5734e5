"""Small compiled control tasks whose constrained optima are known in closed form."""

import functools
import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import jitable, label_closure
from mpi_es.tasks.compiled import COMPILED_TASK_MODULES
from mpi_es.tasks.simulator import Simulator

STEP_COUNT = 10
TIME, POSITION, VELOCITY, WIND, NOISE = range(5)  # of a state; two noise values per step follow
INFO_KEYS = ("energy", "torque", "position")
ENERGY, TORQUE, DISTANCE = range(3)
NOISE_DEVIATION = 0.1


@jitable
def sprint(state: Floats, action: Floats, info: Floats) -> float:
    """A point mass maximizes its distance. The best force falls linearly with time."""
    state[VELOCITY] += action[0]
    state[POSITION] += state[VELOCITY]
    info[ENERGY], info[DISTANCE] = action[0] ** 2, state[POSITION]
    return state[VELOCITY]


@jitable
def deliver(state: Floats, action: Floats, info: Floats) -> float:
    """The least energy that covers a distance. The initial policy has the best return."""
    sprint(state, action, info)
    return -info[ENERGY]


@jitable
def drive_two_motors(state: Floats, action: Floats, info: Floats) -> float:
    """The motors share an energy limit in other units, and the stronger one has a peak limit."""
    info[ENERGY], info[TORQUE] = 1000 * (action[0] ** 2 + action[1] ** 2), abs(action[0])
    return 2 * action[0] + action[1]


@jitable
def fly_into_wind(state: Floats, action: Floats, info: Floats) -> float:
    """The energy grows with the episode's random headwind. It and the reward have noise."""
    index = NOISE + 2 * int(state[TIME])
    info[ENERGY] = state[WIND] * action[0] ** 2 + state[index]
    return action[0] + state[index + 1]


class Task(NamedTuple):
    apply_action: Callable[[Floats, Floats, Floats], float]
    constraints: tuple[str, ...]
    optimum: float
    baseline: float = 0.0  # the return from which a gain counts
    action_size: int = 1
    is_noisy: bool = False  # a noisy task observes its wind, and the others the time


# The distance is Σ wₜaₜ with wₜ = STEP_COUNT − t, so the Cauchy–Schwarz inequality bounds it.
WEIGHTS = np.arange(1.0, STEP_COUNT + 1)
MEAN_INVERSE_WIND = math.log(3) / 2
TASKS = {
    "Sprint-v0": Task(sprint, ("energy<=1",), math.sqrt(WEIGHTS @ WEIGHTS)),
    "Delivery-v0": Task(
        deliver,
        ("position:last>=20",),
        -(20**2) / (WEIGHTS @ WEIGHTS),
        baseline=-STEP_COUNT,  # full force, which is the simplest feasible policy
    ),
    "TwoMotors-v0": Task(
        drive_two_motors, ("energy<=2500", "torque:max<=0.3"), STEP_COUNT, action_size=2
    ),
    "Headwind-v0": Task(
        fly_into_wind, ("energy<=2",), math.sqrt(2 * STEP_COUNT * MEAN_INVERSE_WIND), is_noisy=True
    ),
}


class State(NamedTuple):
    values: Floats
    info: Floats
    observed_index: int


@jitable
def begin_episode(state: State, start: Floats, observation: Floats) -> None:
    for index in range(len(start)):
        state.values[index] = start[index]
    observation[0] = state.values[state.observed_index]


@jitable
def write_info(state: State, info_data: Any, values: Floats) -> None:
    for index in range(len(values)):
        values[index] = state.info[index]


@functools.cache
def create_step(apply_action: Any) -> Any:
    def step(state: State, action: Floats, observation: Floats) -> tuple[float, bool]:
        reward = apply_action(state.values, action, state.info)
        state.values[TIME] += 1
        observation[0] = state.values[state.observed_index]
        return reward, False

    return jitable(label_closure(step, apply_action.__name__))


class ConstrainedEnv(gymnasium.Env):
    def __init__(self, task: Task) -> None:
        self.task, self._observation = task, np.zeros(1)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space = gymnasium.spaces.Box(-1, 1, (task.action_size,), np.float64)
        values = np.zeros(NOISE + 2 * STEP_COUNT)
        self.state = State(values, np.zeros(len(INFO_KEYS)), WIND if task.is_noisy else TIME)

    def sample_start(self, seed: int | None) -> Floats:
        start = np.zeros_like(self.state.values)
        if self.task.is_noisy:
            rng = np.random.default_rng(seed)
            start[WIND], start[NOISE:] = rng.uniform(1, 3), rng.normal(size=2 * STEP_COUNT)
            start[NOISE:] *= NOISE_DEVIATION
        return start

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, dict]:
        super().reset(seed=seed)
        begin_episode(self.state, self.sample_start(seed), self._observation)
        return self._observation.copy(), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict]:
        reward, _ = create_step(self.task.apply_action)(self.state, action, self._observation)
        info = dict(zip(INFO_KEYS, self.state.info.tolist(), strict=True))
        return self._observation.copy(), reward, False, False, info


def create_simulator(env: ConstrainedEnv) -> Simulator:
    function = env.task.apply_action
    name = f"{function.__name__}-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]}"
    state = State(env.state.values.copy(), env.state.info.copy(), env.state.observed_index)
    functions = env.sample_start, begin_episode, create_step(function)
    sizes = dict.fromkeys(INFO_KEYS, 1)
    return Simulator(name, state, *functions, frozenset(), write_info=write_info, info_sizes=sizes)


def compute_expectations(task: Task, policy: Any) -> tuple[float, dict[str, float]]:
    """Return a policy's exact expected return and metrics, by quadrature over the wind."""
    env, rows = ConstrainedEnv(task), []
    for wind in 1 + (np.arange(200) + 0.5) / 100 if task.is_noisy else [0.0]:
        start, observation = np.zeros_like(env.state.values), np.zeros(1)
        start[WIND], steps = wind, []
        begin_episode(env.state, start, observation)
        for _ in range(STEP_COUNT):
            observation, reward, *_, info = env.step(policy(observation))
            steps.append((reward, *info.values()))
        rewards, energies, torques, positions = np.transpose(steps)
        rows.append((rewards.sum(), energies.sum(), torques.max(), positions[-1]))
    score, *metrics = np.mean(rows, axis=0).tolist()
    return score, dict(zip(INFO_KEYS, metrics, strict=True))


COMPILED_TASK_MODULES[f"{__name__}.{ConstrainedEnv.__name__}"] = __name__
for env_id, definition in TASKS.items():
    entry_point = functools.partial(ConstrainedEnv, definition)
    gymnasium.register(env_id, entry_point, max_episode_steps=STEP_COUNT)
