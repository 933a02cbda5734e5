"""The CPU time of a training step with exact physics, beside that of bare `mj_step`."""

import shlex
import time
from pathlib import Path

import gymnasium
import mujoco
import numpy as np

import mpi_es
from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.tables import format_step_costs
from benchmarks.harness.tasks import Policy, make_environment, run_episode

TASKS = ("Swimmer-v5", "Hopper-v5", "HalfCheetah-v5", "Walker2d-v5", "Ant-v5", "Humanoid-v5")
CASES = create_grid(seed=range(3), task=TASKS)
# The members hardly differ from the initial policy, so that policy's episodes represent theirs.
FLAGS = (
    "--preset none --algo nes --physics exact --population 16 --sigma 1e-6 --learning-rate 1e-9"
    " --target 1e6 --steps 1e5"
)
REPLAYED_EPISODE_COUNT = 10


def measure_case(case: Fields, directory: Path) -> Fields:
    start = training.get_trained_run(case["task"])
    flags = f"--env {case['task']} --warm-start {shlex.quote(str(start))} {FLAGS}"
    costs = training.measure_costs(f"{flags} --seed {case['seed']}", directory)
    env, policy = make_environment(case["task"]), mpi_es.load_policy(start)
    episodes = [record_actions(env, policy, seed) for seed in range(REPLAYED_EPISODE_COUNT)]
    # A replay without substeps measures the overhead of the Python loop, which is subtracted.
    seconds = time_replay(env, episodes, env.unwrapped.frame_skip) - time_replay(env, episodes, 0)
    return costs | {"reference_us": 1e6 * seconds / sum(map(len, episodes))}


def record_actions(env: gymnasium.Env, policy: Policy, seed: int) -> list[np.ndarray]:
    actions = []

    def record_action(observation: np.ndarray) -> np.ndarray:
        actions.append(np.array(policy(observation)))
        return actions[-1]

    run_episode(env, record_action, seed)
    return actions


def time_replay(env: gymnasium.Env, episodes: list[list[np.ndarray]], substep_count: int) -> float:
    model, data, seconds = env.unwrapped.model, env.unwrapped.data, 0.0
    for seed, actions in enumerate(episodes):
        env.reset(seed=seed)
        start_time = time.thread_time()
        for action in actions:
            data.ctrl[:] = action
            mujoco.mj_step(model, data, substep_count)
        seconds += time.thread_time() - start_time
    return seconds


def format_table(rows: list[Fields]) -> str:
    return format_step_costs(rows, ["task"], "`mj_step`")
