"""Start-up time and step cost of the working tree, side by side with those of another commit."""

from pathlib import Path

from benchmarks.harness import Fields, create_grid, training
from benchmarks.harness.processes import list_checkouts
from benchmarks.harness.tables import compute_median, format_markdown, group_rows

OBJECTIVE = "--objective math:fsum --dim 10 --algo nes"  # It is linear, so no search converges.
MINIMAL_RUN = "--generations 1 --population 4 --eval-episodes 1 --final-episodes 1"
WORKLOADS = {
    "startup-objective": f"{OBJECTIVE} {MINIMAL_RUN}",
    "startup-hopper": f"--env Hopper-v5 {MINIMAL_RUN}",
    "objective": f"{OBJECTIVE} --population 32 --generations 10000",
    "cartpole": "--env CartPole-v1 --steps 3e7",
    "hopper": "--env Hopper-v5 --algo ars --physics exact --steps 4e4",
    "gymnasium": "--env Pendulum-v1 --rollout gymnasium --episodes 1 --steps 2e5",
}
CASES = create_grid(other=["0841534"], workload=WORKLOADS, seed=range(5))
METRICS = {"cpu_seconds": "CPU seconds of the command", "search_us": "µs per search step"}


def measure_case(case: Fields, directory: Path) -> Fields:
    flags, values = f"{WORKLOADS[case['workload']]} --seed {case['seed']}", {}
    for side, checkout in list_checkouts(case["other"], case["seed"]):
        costs = training.measure_costs(flags, directory / side, checkout)
        values |= {f"{side}_{name}": value for name, value in costs.items()}
    return values


def format_table(rows: list[Fields]) -> str:
    lines = []
    for labels, runs in group_rows(rows, "other", "workload").items():
        for metric, description in METRICS.items():
            if f"this_{metric}" in runs[0]:
                other, this = (compute_median(runs, f"{x}_{metric}") for x in ("other", "this"))
                lines.append([*labels, description, other, this, f"{this / other:.3f}"])
    return format_markdown(["commit", "workload", "median", "other", "this", "this ÷ other"], lines)
