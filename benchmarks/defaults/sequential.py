"""Sequential steps to the target on 256 ranks, modelled from the episode lengths of a real run."""

import heapq
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any
from unittest import mock

import mpi_es
from benchmarks.defaults.results import Result
from benchmarks.defaults.targets import TARGETS
from benchmarks.defaults.tasks import Task
from mpi_es.config.parsing import parse
from mpi_es.distributed.executor import RolloutExecutor
from mpi_es.planning.planner import resolve_setup
from mpi_es.problems.records import STEPS

RANK_COUNT = 256
MAX_GENERATIONS = 60
TASKS, SEEDS = ("Hopper", "HalfCheetah"), (2000, 2001, 2002)
METHODS = {"auto": {"preset": "none"}, "preset": {"population": RANK_COUNT}}


def list_runs(tasks: dict[str, Task]) -> list[tuple[str, str, int]]:
    return [(name, method, seed) for seed in SEEDS for name in TASKS for method in METHODS]


def count_longest_rank_steps(episode_lengths: list[float]) -> float:
    """Each episode goes to the rank that is free first, as work stealing arranges."""
    loads = [0.0] * RANK_COUNT
    for length in episode_lengths:
        heapq.heapreplace(loads, loads[0] + length)
    return max(loads)


def measure_run(task: Task, method: str, seed: int) -> tuple[float, int, float, bool]:
    """Evaluation, confirmation and final episodes count too."""
    settings = {"env": task.env, "target": TARGETS[task.env], "generations": MAX_GENERATIONS}
    setup = resolve_setup(parse(settings | METHODS[method] | {"seed": seed}), RANK_COUNT)
    rounds, run_episodes = [], RolloutExecutor.run_episodes

    def record_round(*arguments: Any) -> Any:
        outcome = run_episodes(*arguments)
        lengths = [x for records in outcome.results for x in records[..., STEPS].flat]
        rounds.append(count_longest_rank_steps(lengths))
        return outcome

    # The cut-off is a callback, since a budget of generations would add points to the curve.
    config, start_seconds = setup.config.to_dict() | {"generations": 10**9}, time.process_time()
    with (
        closing(setup.problem),
        tempfile.TemporaryDirectory() as directory,
        mock.patch.object(RolloutExecutor, "run_episodes", record_round),
    ):
        run = mpi_es.train(config, out=directory, quiet=True, callbacks=[GenerationLimit()])
        has_reached = run.attrs["stop_reason"] == "target"
        return time.process_time() - start_seconds, int(sum(rounds)), run.score, has_reached


class GenerationLimit(mpi_es.Callback):
    def on_generation(self, record: dict[str, Any]) -> bool:
        return record["generation"] >= MAX_GENERATIONS


def format_table(
    tasks: dict[str, Task], results: dict[tuple[str, str], dict[int, Result]]
) -> Iterator[str]:
    yield "| task | `auto` | its seeds | preset | its seeds |"
    yield "|---|---|---|---|---|"
    for name in TASKS:
        cells = [name]
        for method in METHODS:
            runs = results[name, method].values()
            steps = sorted(run.steps if run.reached_target else float("inf") for run in runs)
            if steps:
                cells += [f"{statistics.median(steps):,.0f}", "; ".join(f"{x:,}" for x in steps)]
        yield f"| {' | '.join(cells).replace('inf', 'failed')} |"
