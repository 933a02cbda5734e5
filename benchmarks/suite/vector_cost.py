"""The CPU time of a training step on a batched simulator, beside a bare loop and EvoTorch.

The other loops run between the generations, so a drift in the machine's speed affects all alike.
"""

import functools
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from gymnasium.vector import VectorEnv

import mpi_es
from benchmarks.harness import Fields, vector_simulators
from benchmarks.harness.tables import compute_median, format_markdown, format_number, group_rows
from mpi_es.callbacks.base import Record, Training
from mpi_es.policies.settings import DEFAULT_HIDDEN

# Every other setting has its default.
COMMANDS = [
    ("cartpole", "steps=12000000"),
    ("cartpole", "steps=4000000 policy=mlp"),
    ("lunar_lander", "steps=1200000"),
    ("reacher", "steps=2500000"),
    ("pong", "steps=30000"),
    ("quadrotors", "steps=8000000"),
    ("quadrotors", "steps=5000000 policy=mlp population=1024"),
]
CASES = [{"task": task, "settings": settings, "seed": 100} for task, settings in COMMANDS]
REFERENCE_FRACTION = 0.2  # of the training's CPU time, which each other loop gets


class ReferenceLoop:
    def __init__(self, step_counts: Iterator[int]) -> None:
        next(step_counts)  # This creates the simulator.
        self._step_counts, self.seconds, self.step_count = step_counts, 0.0, 0

    def run_until(self, total_seconds: float) -> None:
        while self.seconds < total_seconds:
            start_seconds = time.process_time()
            self.step_count += next(self._step_counts)
            self.seconds += time.process_time() - start_seconds


class CostRecorder(mpi_es.Callback):
    """Times a run from its first generation to its final score."""

    def __init__(self, task: str) -> None:
        self._task, self._factory = task, getattr(vector_simulators, f"create_{task}")
        self.loops: dict[str, ReferenceLoop] = {}
        self.seconds = self.creation_seconds = self.reset_seconds = self._start_seconds = 0.0
        self.row_count = 0  # that the simulator has stepped, with or without a running episode

    def create_env(self, num_envs: int) -> VectorEnv:
        start_seconds = time.process_time()
        env = self._factory(num_envs)
        self.creation_seconds += time.process_time() - start_seconds
        reset, step = env.reset, env.step

        def run_timed_reset(**arguments):
            start_seconds = time.process_time()
            result = reset(**arguments)
            self.reset_seconds += time.process_time() - start_seconds
            return result

        @functools.wraps(step)  # The signature shows whether subsets can be stepped.
        def run_counted_step(actions, **arguments):
            self.row_count += len(actions)
            return step(actions, **arguments)

        env.reset, env.step = run_timed_reset, run_counted_step
        return env

    def on_start(self, training: Training) -> None:
        from benchmarks.baselines import vector_loops

        model, config = training.problem.policy_model, training.config
        networks = {"bare": vector_loops.create_shared_network(model)}
        if config.policy == "mlp" and config.hidden == DEFAULT_HIDDEN["mlp"]:
            networks["members"] = vector_loops.create_member_networks(model, config.block_size)
        for name, network in networks.items():
            env = self._factory(config.block_size)
            self.loops[name] = ReferenceLoop(vector_loops.run_bare_loop(env, network))
        if self._task == "quadrotors":
            generations = vector_loops.run_evotorch(self._factory, config.population, model)
            self.loops["evotorch"] = ReferenceLoop(generations)
        self.creation_seconds = self.reset_seconds = self.row_count = 0
        self._start_seconds = time.process_time()

    def on_generation(self, record: Record) -> None:
        excluded = self.creation_seconds + sum(loop.seconds for loop in self.loops.values())
        self.seconds = time.process_time() - self._start_seconds - excluded
        for loop in self.loops.values():
            loop.run_until(REFERENCE_FRACTION * self.seconds)

    def on_end(self, status: str, reason: str) -> None:
        self.on_generation({})


def run_training(settings: Fields, **options) -> mpi_es.Run:
    """A run handles SIGTERM itself, and its partial cost must not become a result."""
    run = mpi_es.train(settings, **options)
    if run.attrs["stop_reason"].startswith("SIG"):
        raise KeyboardInterrupt
    return run


def measure_case(case: Fields, directory: Path) -> Fields:
    warm_up = {"env": vector_simulators.create_cartpole, "generations": 2, "quiet": True}
    run_training(warm_up, out=directory / "warm-up")  # This fills the compile cache.
    recorder = CostRecorder(case["task"])
    settings = dict(text.split("=") for text in shlex.split(case["settings"]))
    settings |= {"env": recorder.create_env, "seed": case["seed"], "quiet": True}
    run = run_training(settings, callbacks=recorder, out=directory / "run")
    search_steps = int(run.attrs["env_steps"])
    evaluation_steps = run.history["evaluation_steps"].sum() + run.attrs["final_evaluation_steps"]
    values = {f"{name}_us": 1e6 * x.seconds / x.step_count for name, x in recorder.loops.items()}
    return values | {
        "training_us": 1e6 * recorder.seconds / (search_steps + evaluation_steps),
        "search_step_us": 1e6 * recorder.seconds / search_steps,
        "running_fraction": (search_steps + evaluation_steps) / recorder.row_count,
        "reset_fraction": recorder.reset_seconds / recorder.seconds,
        "creation_seconds": recorder.creation_seconds,
        "cpu_seconds": recorder.seconds,
        "score": float(run.score),
    }


def format_table(rows: list[Fields]) -> str:
    lines = []
    for (task, settings), runs in group_rows(rows, "task", "settings").items():
        get_median = functools.partial(compute_median, runs)
        bare, cells = get_median("bare_us"), []
        for field in ("training_us", "search_step_us", "members_us", "evotorch_us"):
            cost = field in runs[0] and get_median(field)
            cells.append(f"{format_number(cost)} ({bare / cost:.0%})" if cost else "")
        fractions = [f"{get_median(x):.0%}" for x in ("running_fraction", "reset_fraction")]
        flags = " ".join(f"--{text.replace('=', ' ')}" for text in settings.split())
        lines.append([task, f"`{flags}`", bare, *cells, *fractions, get_median("score")])
    costs = ["bare loop", "training", "per search step", "network per row", "EvoTorch"]
    return format_markdown(["task", "flags", *costs, "running rows", "resets", "score"], lines)
