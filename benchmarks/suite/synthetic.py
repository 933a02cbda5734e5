"""Default settings against three plain strategies, on small tasks with known optima."""

import functools
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from unittest import mock

import gymnasium
import numpy as np

import mpi_es
from benchmarks.harness import Fields, create_grid
from benchmarks.harness.tables import compute_median, format_markdown, group_rows
from benchmarks.harness.tasks import score_policy
from benchmarks.synthetic import TASKS, TUNING_TASKS
from mpi_es.scheduling import portfolio

PLAIN_STEPS, DEFAULT_STEPS, SCORE_STEPS = 200_000, 600_000, 100_000
PLAIN_ALGOS = ("nes", "pgpe", "cmaes")
TOLERANCE = 0.02  # the default matches a plain strategy if its regret is at most this much higher


def remove_variant(index: int) -> tuple[str, tuple[portfolio.Variant, ...]]:
    variants = list(portfolio.VARIANTS)
    variants[index] = variants[0]
    return "mpi_es.scheduling.portfolio.VARIANTS", tuple(variants)


# Each ablation replaces one object of the package.
ABLATIONS = {
    "no plain variant": remove_variant(1),
    "no features variant": remove_variant(2),
    "no genetic variant": remove_variant(3),
    "no annealing": ("mpi_es.search.search.Search.anneal", lambda _: None),
    "no self-check": ("mpi_es.search.search.Search.relax_heuristics", lambda *_: []),
    "no horizon": ("mpi_es.planning.calibration.HORIZON_CORRELATION_TIMES", 10**9),
    "no input weights": ("mpi_es.planning.calibration.MIN_RELATIVE_WEIGHT", 1.0),
    "no per-step penalty": ("mpi_es.planning.calibration.TOLL", 0.0),
    "no whitening": ("mpi_es.planning.calibration.MAX_INPUT_COUNT", 0),
    "no population doubling": ("mpi_es.strategies.auto.MAX_DOUBLINGS", 0),
}
CASES = [
    *create_grid(seed=range(200, 203), task=TASKS, method=["default", *PLAIN_ALGOS]),
    *create_grid(method=ABLATIONS, seed=range(200, 202), task=TASKS),
]


@functools.cache
def score_zero_action(name: str) -> float:
    env = gymnasium.make(f"{name}-v0", disable_env_checker=True)
    action = np.zeros(env.action_space.shape or (), env.action_space.dtype)
    return score_policy(env, lambda _: action, 20_000 // TASKS[name].step_limit)["score"]


def measure_case(case: Fields, directory: Path) -> Fields:
    task, method = TASKS[case["task"]], case["method"]
    settings = {"env": f"{task.name}-v0", "seed": case["seed"], "steps": DEFAULT_STEPS}
    if method in PLAIN_ALGOS:
        settings |= {"algo": method, "steps": PLAIN_STEPS}
    with mock.patch(*ABLATIONS[method]) if method in ABLATIONS else nullcontext():
        episode_count = SCORE_STEPS // task.step_limit
        run = mpi_es.train(settings, final_episodes=episode_count, out=directory, quiet=True)
    regret = (task.optimum - run.score) / (task.optimum - score_zero_action(task.name))
    return {"score": run.score, "regret": float(regret)}


def format_table(rows: list[Fields]) -> str:
    groups, lines = group_rows(rows, "task", "method"), []
    methods = ("default", *PLAIN_ALGOS)
    for name, task in TASKS.items():
        if all((name, method) in groups for method in methods):
            default, *plain = (compute_median(groups[name, x], "regret") for x in methods)
            labels = [name, "tuning" if task in TUNING_TASKS else "held out", task.assumption]
            verdict = "yes" if default <= min(plain) + TOLERANCE else "no"
            lines.append([*labels, *(f"{x:.1%}" for x in (default, *plain)), verdict])
    header = ["task", "set", "violated assumption", *methods, "matches"]
    return f"{format_markdown(header, lines)}\n\n{format_ablations(rows)}"


def format_ablations(rows: list[Fields]) -> str:
    """Compare each ablation's runs with the default's runs of the same tasks and seeds."""
    defaults = {(x["task"], x["seed"]): x["regret"] for x in rows if x["method"] == "default"}
    lines = []
    for [method], runs in group_rows(
        [x for x in rows if x["method"] in ABLATIONS], "method"
    ).items():
        changes = {
            task: fmean(x["regret"] - defaults[task, x["seed"]] for x in task_runs)
            for [task], task_runs in group_rows(runs, "task").items()
        }
        worst = max(changes, key=changes.__getitem__)
        lines.append([method, f"{fmean(changes.values()):+.1%}", f"{worst}, {changes[worst]:+.1%}"])
    return format_markdown(["ablation", "change of the mean regret", "largest increase"], lines)
