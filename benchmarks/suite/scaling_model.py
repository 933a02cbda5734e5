"""The scaling model's prediction from a run on one rank, against real jobs of the same run."""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import mpi_es
from benchmarks.harness import ROOT, Fields, create_grid, training
from benchmarks.harness.modeled_runs import LayoutRecorder
from benchmarks.harness.processes import time_command
from benchmarks.harness.tables import format_markdown, group_rows
from mpi_es.distributed.round_model import JobLayout

CASES = create_grid(hosts=[1, 4], ranks=[8, 32, 64])
JOB_TIMEOUT_SECONDS = 900  # 64 ranks start slowly on two busy cores
DELAY_SECONDS = 0.001  # of each packet between two hosts
SETTINGS = {
    "env": [f"benchmarks.harness.sleeping_env:{x}" for x in ("Sleeping-v0", "SleepingLonger-v0")],
    "env_arg": {"step_seconds": 0.25},  # long enough that the ranks rarely wait for a core
    "algo": "ars",
    "population": 48,
    "generations": 3,
    "eval_episodes": 2,
    "final_episodes": 8,
}


def measure_case(case: Fields, directory: Path) -> Fields:
    reference_directory = training.get_persistent_directory("scaling_model")
    if not (reference_directory / "times.json").exists():
        time_command(_create_command(reference_directory))
    _run_job(case, directory)
    reference, job = (
        json.loads((x / "times.json").read_text()) for x in (reference_directory, directory)
    )
    if job["fitness"] != reference["fitness"]:
        sys.exit(f"The job of {case} did not repeat the run on one rank.")
    return {
        "one_rank_seconds": reference["measured_seconds"],
        "modeled_seconds": reference["modeled_seconds"][CASES.index(case)],
        "measured_seconds": job["measured_seconds"],
        "one_rank_modeled_seconds": job["one_rank_modeled_seconds"],
        "load_average": os.getloadavg()[0],
    }


def _run_job(case: Fields, directory: Path) -> None:
    from tests.nodes.cluster import Cluster

    host_count, host_names = case["hosts"], ("alpha", "beta", "gamma", "delta")
    with ExitStack() as cleanup:
        cluster = Cluster("mpich", directory, cleanup, host_names[:host_count])
        if host_count > 1:
            cleanup.enter_context(cluster.delay_packets(DELAY_SECONDS))
        rank_counts = [case["ranks"] // host_count] * host_count
        command = "env", f"PYTHONPATH={ROOT}", *_create_command(directory)
        job = cluster.start_command(*command, rank_counts=rank_counts)
        job.process.wait(JOB_TIMEOUT_SECONDS)
        job.expect_success()


def _create_command(directory: Path) -> list[str]:
    return [sys.executable, "-m", __name__, str(directory)]


def train_and_record(directory: Path) -> None:
    """Run on every rank of a job. Rank 0 writes times.json."""
    layouts = [JobLayout(x["ranks"], x["ranks"] // x["hosts"], DELAY_SECONDS) for x in CASES]
    recorder = LayoutRecorder(layouts)
    run = mpi_es.train(SETTINGS, callbacks=recorder, out=directory / "run", quiet=True)
    if hasattr(recorder, "modeled_seconds"):
        times = {name: getattr(recorder, name) for name in ("measured_seconds", "modeled_seconds")}
        times["one_rank_modeled_seconds"] = run.attrs["modeled_seconds"][0]
        times["fitness"] = run.history["mean_fitness"].tolist()
        (directory / "times.json").write_text(json.dumps(times))


def format_table(rows: list[Fields]) -> str:
    lines = [
        [
            *labels,
            row["measured_seconds"],
            row["modeled_seconds"],
            f"{row['modeled_seconds'] / row['measured_seconds'] - 1:+.1%}",
            f"{row['one_rank_modeled_seconds'] / row['one_rank_seconds'] - 1:+.1%}",
        ]
        for labels, [row] in group_rows(rows, "hosts", "ranks").items()
    ]
    header = ["hosts", "ranks", "measured seconds", "modeled seconds", "error", "reverse error"]
    return format_markdown(header, lines)


if __name__ == "__main__":
    train_and_record(Path(sys.argv[1]))
