"""Queries about runs, for the job scripts: `python runs.py FUNCTION ARGUMENT...`."""

import sys
from pathlib import Path

import numpy as np

from mpi_es import UserError, load_run
from mpi_es.analysis.sweep import find_run_files, read_runs
from mpi_es.cli.main import parse_arguments
from mpi_es.config.parsing import merge_sources
from mpi_es.distributed.groups import read_stop_reason


def print_run_directory(default: str, *arguments: str) -> None:
    """The RUN of `resume`, or the `out` of the flags or of their --config file."""
    options = vars(parse_arguments(list(arguments)))
    if "run" in options:
        print(options["run"])
    else:
        flags = {name: options.get(name) for name in ("out", "algo")}
        print(merge_sources(options["config"], flags).get("out", default))


def print_run_state(directory: str) -> None:
    """The id of the job that last wrote the run, its generation count and its stop reason."""
    try:
        attrs = load_run(directory).attrs
    except UserError:  # the program reports this, if it needs the run
        print("none", 0)
    else:
        print(attrs["job_id"] or "none", attrs["generations"], attrs["stop_reason"])


def print_sweep_state(directory: str) -> None:
    """The total generation count of a sweep's runs, and the signal or stall that stopped it."""
    counts, _ = read_runs(find_run_files([directory]), lambda run: run.attrs["generations"])
    print(sum(counts), read_stop_reason(Path(directory)))


def print_scaling_table(*directories: str) -> None:
    """Relative to the last run, which had one rank. Start-up time is excluded."""
    runs = [load_run(directory) for directory in reversed(directories)]
    serial_seconds, serial_fitness = runs[0].attrs["seconds"], runs[0].history["fitness"]
    print("ranks  nodes  search seconds  speed-up  efficiency  bitwise equal")
    for run in runs:
        ranks, nodes, seconds = (run.attrs[name] for name in ("ranks", "nodes", "seconds"))
        is_equal = np.array_equal(run.history["fitness"], serial_fitness, equal_nan=True)
        speedup = serial_seconds / seconds
        print(
            f"{ranks:5}{nodes:7}{seconds:16.2f}{speedup:10.2f}"
            f"{speedup / ranks:12.0%}{'yes' if is_equal else 'NO':>15}"
        )


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]](*sys.argv[2:])
    except UserError as error:
        sys.exit(f"error: {error}")
