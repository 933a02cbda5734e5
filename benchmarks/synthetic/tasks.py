"""The tasks' rewards. The defaults were tuned on TUNING_TASKS, and not on HELD_OUT_TASKS."""

import math

import numpy as np
from gymnasium.spaces import Box, Discrete

from benchmarks.synthetic.environment import SyntheticTask
from benchmarks.synthetic.inputs import create_sampler, draw_correlated_inputs, draw_late_inputs
from mpi_es.arrays import Floats
from mpi_es.jit import jitable

Outcome = tuple[float, bool]  # the reward, and whether the episode has terminated
TIME_STEP, CONTROL_COST = 0.1, 0.1  # of the regulator


def create_box(size: int, limit: float = 1.0) -> Box:
    return Box(-limit, limit, (size,), np.float64)


@jitable
def reward_delayed_cost(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    """Each step pays its action, and the last charges for them all. The best action is `goal`."""
    goal = 0.4 + 0.3 * x[2]
    memory[0] += action[0] ** 2 / (2 * goal)
    return action[0] - memory[0] * (step == 299), False


@jitable
def reward_fast_cue(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    return 1.0 * (action[0] == (x[0] > 0)), False


@jitable
def reward_early_bonus(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    """The first eight steps pay most, and action 2 ends the episode."""
    squared_error = (action[0] - x[0]) ** 2 + (action[1] + x[1]) ** 2
    return (15 if step < 8 else 1) / (1 + squared_error), action[2] > 0.4


@jitable
def reward_product(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    return -((action[0] - x[0] * x[1]) ** 2), False


@jitable
def reward_precision(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    return -math.log10(1e-4 + abs(action[0] - 0.5 * x[0] + 0.3 * x[1])), False


@jitable
def reward_large_gain(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    return -abs(action[0] - 30 * x[0]) - abs(action[1] - 20 * x[1] - 10), False


@jitable
def reward_decoy(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    """A low peak is next to the initial action, and a high one is far from it."""
    near = (action[0] + 0.2) ** 2 + (action[1] - 0.1) ** 2
    far = (action[0] - 0.8) ** 2 + (action[1] + 0.7) ** 2
    return max(0.5 * math.exp(-4 * near), math.exp(-4 * far)), False


@jitable
def reward_wide(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    squared_error = 0.0
    for i in range(len(action)):
        squared_error += (action[i] - 0.6 * x[i] + 0.4 * x[5 * i + 7]) ** 2
    return -squared_error, False


@jitable
def reward_late_offset(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    return -((action[0] - 0.2 * x[2] - 0.8 * x[3]) ** 2), False


@jitable
def reward_difference(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    return -((action[0] - 20 * (x[1] - x[0])) ** 2), False


@jitable
def reward_survival(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    """Standing still earns a bonus. Speed earns more, and terminates unless the steering fits."""
    speed, steering_error = max(action[0], 0.0), abs(action[1] - 0.7 * x[0])
    return 1 + 2 * speed, speed * steering_error > 0.1


@jitable
def reward_sparse(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    return 1.0 * (action[0] > 0.7 and action[1] < -0.7 and action[2] > 0.7), False


@jitable
def reward_noisy(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    """The noise depends on the action's low digits, so a shared seed does not cancel it."""
    noise = 4 * math.sin(1e6 * (action[0] + x[1] + step))
    return noise - (action[0] - x[0]) ** 2, False


@jitable
def reward_rare_loss(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    """One episode in ten has a large cost. The mean reward is a - a², and the median is a."""
    return action[0] - 10 * action[0] ** 2 * (memory[0] > 0.8), False


@jitable
def reward_regulator(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    """Bring a point mass to rest. Its position and velocity are `memory[:2]`."""
    cost = memory[0] ** 2 + CONTROL_COST * action[0] ** 2
    memory[0] += TIME_STEP * memory[1]
    memory[1] += TIME_STEP * action[0]
    return -cost, False


@jitable
def reward_largest(step: int, x: Floats, action: Floats, memory: Floats) -> Outcome:
    return 1.0 * (x[int(action[0])] == max(x[0], x[1], x[2], x[3], x[4])), False


def compute_regulator_optimum(step_count: int) -> float:
    """Solve the Riccati recursion. The initial position and velocity each have variance 1/3."""
    dynamics, control = np.array([[1, TIME_STEP], [0, 1]]), np.array([0, TIME_STEP])
    cost = np.zeros((2, 2))
    for _ in range(step_count):
        gain = control @ cost @ dynamics
        reduction = np.outer(gain, gain) / (CONTROL_COST + control @ cost @ control)
        cost = np.diag([1, 0]) + dynamics.T @ cost @ dynamics - reduction
    return -cost.trace() / 3


# fmt: off
TUNING_TASKS = (
    SyntheticTask("DelayedCost", "early rewards predict the return",
                  create_sampler(2, 0, 1), reward_delayed_cost, create_box(1), 300, 60),
    SyntheticTask("FastCue", "smooth inputs matter most",
                  create_sampler(1, 11), reward_fast_cue, Discrete(2), 100, 100),
    SyntheticTask("EarlyBonus", "a high reward per step is good",
                  create_sampler(0, 2, 2), reward_early_bonus, create_box(3), 120, 232),
    SyntheticTask("Product", "a linear policy makes progress",
                  create_sampler(0, 3), reward_product, create_box(1), 50, 0),
    SyntheticTask("Precision", "a fixed sigma is precise enough",
                  create_sampler(0, 3), reward_precision, create_box(1), 50, 200),
    SyntheticTask("LargeGain", "actions are of order one",
                  create_sampler(0, 3), reward_large_gain, create_box(2, np.inf), 50, 0),
    SyntheticTask("Decoy", "the nearest optimum is the best",
                  create_sampler(0, 2), reward_decoy, create_box(2), 50, 50),
    SyntheticTask("Wide", "the policy has few parameters",
                  create_sampler(40), reward_wide, create_box(6), 30, 0),
)
HELD_OUT_TASKS = (
    SyntheticTask("LateOffset", "the first steps show every input",
                  draw_late_inputs, reward_late_offset, create_box(1), 250, 0),
    SyntheticTask("Difference", "correlated inputs are redundant",
                  draw_correlated_inputs, reward_difference, create_box(1), 50, 0),
    SyntheticTask("Survival", "the true return guides the search",
                  create_sampler(0, 3), reward_survival, create_box(2), 200, 600),
    SyntheticTask("Sparse", "small changes affect the return",
                  create_sampler(0, 0, 3), reward_sparse, create_box(3), 50, 50),
    SyntheticTask("Noisy", "a shared seed cancels the noise",
                  create_sampler(3), reward_noisy, create_box(1), 50, 0),
    SyntheticTask("RareLoss", "typical episodes predict the mean",
                  create_sampler(0, 2, 1), reward_rare_loss, create_box(1), 20, 5, 1),
    SyntheticTask("Regulator", "inputs keep their scale",
                  create_sampler(0, 0, 2), reward_regulator, create_box(1, np.inf), 100,
                  compute_regulator_optimum(100), 2, 2),
    SyntheticTask("Largest", "the return is smooth",
                  create_sampler(0, 0, 5), reward_largest, Discrete(5), 10, 10),
)
# fmt: on
