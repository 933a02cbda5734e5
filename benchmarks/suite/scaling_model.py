"""The modelled parallel efficiency of one generation on a cluster."""

import heapq
import math
import time
from pathlib import Path

import numpy as np

import mpi_es
from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.tables import format_markdown, group_rows

CASES = create_grid(task=["Hopper-v5", "Humanoid-v5"], population=[1024, 4096, 16384])
RANK_COUNTS = (64, 256, 1024, 4096)
SAMPLE_SIZE, SIGMA = 256, 0.01

# Assumptions about the cluster.
RANKS_PER_NODE = 64
HOP_SECONDS, BYTES_PER_SECOND, CLAIM_SECONDS = 10e-6, 1e9, 3e-6
COLLECTIVE_COUNT = 4  # per generation; each takes log2(rank count) hops
EPISODE_RECORD_BYTES = 64


def measure_case(case: Fields, directory: Path) -> Fields:
    settings = {"env": case["task"], "warm_start": str(training.get_trained_run(case["task"]))}
    rng = np.random.default_rng(0)
    with mpi_es.open_problem(settings) as problem:
        members = rng.normal(problem.initial_parameters, SIGMA, (SAMPLE_SIZE, problem.dim))
        problem.evaluate(members[:1])  # The first call loads the compiled code.
        start_time = time.process_time()
        step_counts = problem.evaluate(members).step_counts
        step_seconds = (time.process_time() - start_time) / step_counts.sum()
    # Episodes of one step are sufficient to measure the update.
    settings |= {"preset": "none", "algo": "ars", "horizon": 1, "population": case["population"]}
    run = mpi_es.train(settings, generations=3, target=1e6, out=directory, quiet=True)
    update_seconds = float(np.median(run.history["updating"]))
    episode_seconds = step_seconds * rng.choice(step_counts, case["population"])
    serial_seconds = episode_seconds.sum() + update_seconds
    efficiencies = [
        serial_seconds / (count * estimate_seconds(episode_seconds, update_seconds, count))
        for count in RANK_COUNTS
    ]
    return {"update_seconds": update_seconds, "efficiencies": efficiencies}


def estimate_seconds(episode_seconds: np.ndarray, update_seconds: float, rank_count: int) -> float:
    """Model a generation: each node has a slice of the episodes, and each rank updates."""
    node_slices = np.array_split(episode_seconds, math.ceil(rank_count / RANKS_PER_NODE))
    rollout_seconds = max(simulate_node(x, min(rank_count, RANKS_PER_NODE)) for x in node_slices)
    latency_seconds = COLLECTIVE_COUNT * math.ceil(math.log2(rank_count)) * HOP_SECONDS
    transfer_seconds = EPISODE_RECORD_BYTES * len(episode_seconds) / BYTES_PER_SECOND
    return rollout_seconds + update_seconds + latency_seconds + transfer_seconds


def simulate_node(episode_seconds: np.ndarray, rank_count: int) -> float:
    """Give each episode to the rank that is free first, and return when the last one ends."""
    end_times = [0.0] * rank_count
    for seconds in episode_seconds:
        heapq.heapreplace(end_times, end_times[0] + CLAIM_SECONDS + seconds)
    return max(end_times)


def format_table(rows: list[Fields]) -> str:
    lines = [
        [*labels, *(f"{efficiency:.1%}" for efficiency in row["efficiencies"])]
        for labels, [row] in group_rows(rows, "task", "population").items()
    ]
    rank_labels = [f"{count:,} ranks, modelled" for count in RANK_COUNTS]
    return format_markdown(["task", "population", *rank_labels], lines)
