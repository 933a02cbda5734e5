"""The CPU time that metrics add to a step of a compiled MuJoCo task."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import mpi_es
from benchmarks.harness import Fields, create_grid
from benchmarks.harness.tables import format_markdown
from mpi_es.config.schema import Config
from mpi_es.problems.backends.checks import create_trial_episodes
from mpi_es.problems.batch import Task
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.factory import create_problem
from mpi_es.problems.records import STEPS

RUNNER = "examples.runner:Runner-v0"
METRICS = {
    "InvertedPendulum-v5": ("reward_survive",),
    "Hopper-v5": ("x_velocity:mean", "x_position:last", "reward_ctrl", "x_velocity:max"),
    RUNNER: ("energy", "power:max"),
}
CASES = create_grid(task=list(METRICS))
EPISODE_COUNT, MEASURED_SECONDS = 4, 3.0


def register_plain_runner() -> str:
    """Register the example without its `metrics` function, which would run in every step."""
    from examples import runner

    functions = runner.observe, runner.reward, runner.terminated
    xml_file = gymnasium.spec("Runner-v0").kwargs["xml_file"]
    options: dict[str, Any] = {"refresh": False, "max_episode_steps": runner.STEP_COUNT}
    mpi_es.register_mujoco("PlainRunner-v0", xml_file, *functions, **options)
    return "PlainRunner-v0"


def create_workload(stack: ExitStack, env: str, metrics: tuple[str, ...]) -> Callable[[], Any]:
    problem = stack.enter_context(closing(create_problem(Config(env=(env,), metrics=metrics))))
    notes = problem.prepare()
    assert isinstance(problem, ControlProblem) and problem.backend_name == "compiled", notes
    episodes = create_trial_episodes(problem.policy_model, list(range(EPISODE_COUNT)), 1000)
    episodes.parameters[:] *= 0.05  # weak actions give longer episodes
    return partial(problem.environments[0].run_episodes, Task(0), episodes, lambda: None)


def measure_case(case: Fields, directory: Path) -> Fields:
    """Alternate between the same episodes without and with metrics, and compare each pair."""
    env, times = case["task"], []
    with ExitStack() as stack:
        plain_env = register_plain_runner() if env == RUNNER else env
        workloads = create_workload(stack, plain_env, ()), create_workload(stack, env, METRICS[env])
        [step_count] = {workload()[:, STEPS].sum() for workload in workloads}
        while np.sum(times) < MEASURED_SECONDS:
            times.append([0.0, 0.0])
            for index in (0, 1) if len(times) % 2 else (1, 0):
                start_time = time.thread_time()
                workloads[index]()
                times[-1][index] = time.thread_time() - start_time
    return {
        "step_us": 1e6 * statistics.median(plain for plain, _ in times) / step_count,
        "ratio": statistics.median(measured / plain for plain, measured in times),
    }


def format_table(rows: list[Fields]) -> str:
    lines = [
        [row["task"], len(METRICS[row["task"]]), row["step_us"], f"{row['ratio'] - 1:+.1%}"]
        for row in rows
    ]
    return format_markdown(["task", "metrics", "µs per step without", "change with them"], lines)
