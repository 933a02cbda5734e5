"""Train a baseline until it reaches a target or has used a CPU time, and save its policy."""

import argparse
import pkgutil
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import psutil

from benchmarks.baselines.policy import DensePolicy, Progress, save_policy

# Only the selected method is imported, because the imports are part of its time.
METHODS = {
    "envpool_ars": "benchmarks.baselines.envpool_ars:run_search",
    "sb3_ars": "benchmarks.baselines.stable_baselines:run_ars",
    "sb3_ppo": "benchmarks.baselines.stable_baselines:run_ppo",
}
NEAR_TARGET_FRACTION = 0.9
EVALUATION_TIME_FRACTION = 0.1


def train_to_target(
    updates: Iterator[Progress], target: float, episode_count: int, confirmation_count: int
) -> DensePolicy:
    """Evaluate only near `target` and for a share of the time, so that training is not slowed."""
    start_time, evaluation_seconds = time.perf_counter(), 0.0
    while True:
        policy, best_return, evaluate = next(updates)
        now = time.perf_counter()
        is_affordable = evaluation_seconds < EVALUATION_TIME_FRACTION * (now - start_time)
        if is_affordable and best_return >= NEAR_TARGET_FRACTION * target:
            returns = evaluate(policy, episode_count)
            if fmean(returns) >= target:
                returns += evaluate(policy, confirmation_count)
            if fmean(returns) >= target:
                return policy
            evaluation_seconds += time.perf_counter() - now


def get_cpu_seconds() -> float:
    workers = [worker.cpu_times() for worker in psutil.Process().children()]
    return time.process_time() + sum(times.user + times.system for times in workers)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.baselines", description=__doc__)
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("task")
    parser.add_argument("seed", type=int)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--cores", type=int, default=1)
    criterion = parser.add_mutually_exclusive_group(required=True)
    criterion.add_argument("--cpu-seconds", type=float)
    criterion.add_argument("--target", type=float)
    parser.add_argument("--eval-episodes", type=int, default=4)
    parser.add_argument("--confirm-episodes", type=int, default=16)
    options = parser.parse_args()
    run_search = pkgutil.resolve_name(METHODS[options.method])
    updates = run_search(options.task, options.seed, options.cores)
    if options.target is None:
        policy = next(x.policy for x in updates if get_cpu_seconds() >= options.cpu_seconds)
    else:
        episode_counts = options.eval_episodes, options.confirm_episodes
        policy = train_to_target(updates, options.target, *episode_counts)
    updates.close()  # Closing the generator joins its workers, so that their CPU time counts.
    save_policy(policy, options.output_directory)


if __name__ == "__main__":
    main()
