"""`eval`: a saved policy's score on held-out episodes, in its own conditions or in new ones."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mpi_es.config.fields import format_flag
from mpi_es.config.parsing import Overrides, parse
from mpi_es.config.schema import Config
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.executor import RolloutExecutor, StopRequested
from mpi_es.distributed.shared_vectors import run_and_share
from mpi_es.distributed.startup import join_job
from mpi_es.distributed.stop_signals import StopSignalMonitor
from mpi_es.errors import UserError
from mpi_es.evaluation.metrics import estimate_metrics
from mpi_es.evaluation.series import EpisodeSource, compute_samples
from mpi_es.planning.large_policy import check_block_size
from mpi_es.policies.spaces import require_same_spaces
from mpi_es.problems.control import ControlProblem
from mpi_es.problems.factory import create_problem
from mpi_es.problems.fidelity import EXACT_SETTINGS
from mpi_es.problems.records import compute_early_end_fraction, count_truncated
from mpi_es.scores import estimate_mean, get_sign
from mpi_es.search.constraints import Constraints
from mpi_es.seeds import Stream
from mpi_es.storage.reader import Run
from mpi_es.tasks.environments import resolve_id

DEFAULT_EPISODES = 50


def evaluate_runs(
    paths: Sequence[str | os.PathLike[str]], overrides: Overrides
) -> list[dict[str, Any]]:
    """On rank 0, one result per run and environment. All runs get the same episodes."""
    with join_job() as (communicator, stop_monitor):
        runs = communicator.run_on_root(lambda: [Run(path) for path in paths])
        try:
            results = [
                result
                for run in runs
                for result in _evaluate_run(communicator, stop_monitor, run, overrides)
            ]
        except StopRequested:
            raise KeyboardInterrupt from None
    return results if communicator.rank == 0 else []


def _evaluate_run(
    communicator: Communicator, stop_monitor: StopSignalMonitor, run: Run, overrides: Overrides
) -> list[dict[str, Any]]:
    config = _override_conditions(Config(**parse(run.config)), overrides)
    policy = run_and_share(communicator, run.read_policy_arrays)
    count = overrides.get(
        "episodes", config.final_episodes if config.objective else DEFAULT_EPISODES
    )
    trained = None if config.objective else run.load_model()
    with closing(create_problem(config, saved_model=trained)) as problem:
        if trained and problem.policy_model:
            require_same_spaces(trained, str(run.folder), problem.policy_model, config.env[0])
            problem.policy_model.require_dim(len(policy["parameters"]))
        if isinstance(problem, ControlProblem) and problem.evaluates_in_blocks:
            # `--env` may name an environment that the run has not checked.
            check = partial(check_block_size, config, problem.environments, is_specified=False)
            problem.evaluates_in_blocks = not communicator.run_on_root(check)
        communicator.run_on_node_roots_first(problem.prepare)
        tasks = problem.get_tasks()
        step_limits = problem.get_step_limits(tasks)
        source = EpisodeSource(problem, config.aggregate, config.seed, Stream.HELD_OUT, 0)
        seeds = source.draw_seeds(count)
        if config.vary:  # a new sample for every episode
            tasks = problem.sample_tasks(Stream.HELD_OUT_DRAWS, 0, count)
            seeds = np.tile(seeds, len(problem.names))[:, None]
        executor = RolloutExecutor(communicator, problem, stop_monitor, config)
        [(records, _)] = executor.run_episodes([source.create_batch(policy, tasks, seeds)])
    records["return"] *= get_sign(config.minimize)
    results, constraints = [], Constraints(config, problem)
    for name, rows, step_limit in zip(
        problem.names, records.reshape(len(problem.names), count), step_limits, strict=True
    ):
        estimate = estimate_mean(compute_samples(rows[None], "mean"))
        metrics = estimate_metrics(problem.metric_layout, rows[None])
        results.append(
            {
                "run": str(run.folder),
                "task": name,
                "score": estimate.mean,
                "standard_error": estimate.standard_error,
                "mean_steps": rows["steps"].mean(),
                "skipped": count - estimate.episode_count,
                "truncated": count_truncated(rows),
                "ended_early": compute_early_end_fraction(rows[None], [step_limit]),
                "metrics": {name: x.mean for name, x in metrics.items()},
                "metric_standard_errors": {name: x.standard_error for name, x in metrics.items()},
                "constraints": config.constraints,
                "feasible": not constraints.measure_violation(rows[None]) if constraints else None,
                "returns": rows["return"].tolist(),
            }
        )
    return results


def _override_conditions(trained: Config, overrides: Overrides) -> Config:
    """The run's environments, unrandomized, with the user's settings on top."""
    if trained.objective and (names := overrides.keys() & {"env", "env_arg", "vary"}):
        raise UserError(f"this run optimized an objective. Remove {format_flag(min(names))}.")
    env = tuple(map(resolve_id, overrides["env"])) if "env" in overrides else trained.env
    is_trained_env = set(env) <= set(trained.env)
    inherited = trained.env_arg if is_trained_env else {}
    if "metrics" in overrides or not is_trained_env:  # the run's names may not apply
        trained = replace(trained, metrics=overrides.get("metrics", ()), constraints=())
    return replace(
        trained,
        **EXACT_SETTINGS,
        env=env,
        env_arg=inherited | overrides.get("env_arg", {}),
        vary=overrides.get("vary", {}),
        seed=overrides.get("seed", 0),
        rollout=overrides.get("rollout", trained.rollout),
    )
