"""The held-out accuracy and the CPU time of examples/language_model.py, on one core."""

import functools
import sys
from pathlib import Path

import mpi_es
from benchmarks.harness import Fields, create_grid
from benchmarks.harness.processes import time_command
from benchmarks.harness.tables import format_markdown, group_rows

CASES = create_grid(seed=range(1000, 1003))


def measure_case(case: Fields, directory: Path) -> Fields:
    settings = {"seed": case["seed"], "out": str(directory)}
    code = f"from examples.language_model import fine_tune; fine_tune(**{settings})"
    timing, run = time_command([sys.executable, "-c", code]), mpi_es.load_run(directory)
    return {
        "initial_accuracy": measure_accuracy(None),
        "accuracy": measure_accuracy(run.path),
        "generations": run.attrs["generations"],
        "cpu_seconds": timing.cpu_seconds,
    }


@functools.cache
def measure_accuracy(run_path: Path | None) -> float:
    """Return the accuracy on the held-out verbs, of a run's model or of the pretrained one."""
    from examples import language_model as example
    from mpi_es.policies.modules.network import use_one_thread

    with use_one_thread():
        factory = example.create_model
        model = mpi_es.load_module(run_path, factory) if run_path else factory()
        return float(example.check_answers(model, example.TEST_VERBS).mean())


def format_table(rows: list[Fields]) -> str:
    lines = [
        [
            str(seed),
            f"{row['initial_accuracy']:.1%}",
            f"{row['accuracy']:.1%}",
            row["generations"],
            row["cpu_seconds"] / 60,
        ]
        for [seed], [row] in group_rows(rows, "seed").items()
    ]
    header = ["seed", "accuracy before", "accuracy after", "generations", "core-minutes"]
    return format_markdown(header, lines)
