"""The text that opens and closes a launch's log."""

from mpi_es.callbacks.base import Training
from mpi_es.formats import (
    MAX_PRINTED_DIM,
    format_count,
    format_duration,
    format_early_ends,
    format_feasibility,
    format_metrics,
    format_percentage,
    format_plural,
    format_point,
    format_score,
)
from mpi_es.storage.scaling import format_modeled_times

STOP_DESCRIPTIONS = {
    "target": "reached the target",
    "generations": "finished",
    "steps": "finished",
    "converged": "converged",
    "callback": "stopped by a callback",
    "time-limit": "stopped at the time limit",
}


def describe_run(training: Training, job_description: str) -> dict[str, str]:
    config, problem = training.config, training.problem
    task = f"{' '.join(problem.names)}, {problem.backend_name} back end"
    if len(problem.fidelity_levels) > 1:
        task += ", search on approximate physics, scores on exact"
    if config.vary:
        task += f", {config.draws} draws of {' '.join(config.vary)}"
    shape = " ".join([config.policy, "x".join(map(str, config.hidden))]).strip()
    search = f"{config.algo}, population {training.population}, "
    if isinstance(config.sigma, float):
        search += f"sigma {config.sigma:g}, "
    criteria = (
        config.target is not None and f"target {config.target:g}",
        config.generations and format_plural(config.generations, "generation"),
        config.steps and f"{format_count(config.steps)} steps",
        config.time_limit and format_duration(config.time_limit),
    )
    limits = f", subject to {', '.join(config.constraints)}" * bool(config.constraints)
    resumed = f", from generation {training.generation:,}" * (training.generation > 0)
    return {
        "task": task + ", minimized" * config.minimize + limits,
        "policy": f"{shape}, " * bool(problem.policy_model)
        + format_plural(problem.dim, "parameter"),
        "search": f"{search}seed {config.seed}{resumed}",
        "ranks": job_description,
        "until": " or ".join(text for text in criteria if text) or "stopped",
    }


def describe_result(training: Training, status: str, reason: str) -> list[str]:
    times, scaling = training.get_times(), training.get_scaling()
    outcome = (
        "failed" if status == "failed" else STOP_DESCRIPTIONS.get(reason, f"stopped on {reason}")
    )
    closing_line = (
        f"{outcome} after {format_plural(training.generation, 'generation')} and "
        f"{format_count(training.env_steps)} steps, in {format_duration(times['wall_seconds'])} "
        f"({times['core_seconds'] / 3600:.3g} core-hours)"
    )
    if not (scaling and scaling.training_core_seconds):
        return [closing_line, *_describe_score(training)]
    return [
        f"{closing_line}, at {format_percentage(scaling.utilization)} utilization",
        *_describe_score(training),
        *format_modeled_times(scaling.seconds_by_rank_count),
    ]


def _describe_score(training: Training) -> list[str]:
    best = training.best_policy
    score, variance, episode_count = best.estimate
    if not episode_count:
        return []
    is_objective, is_final = not training.problem.policy_model, best.held_out_returns is not None
    value = f"{score:.8g}" if is_objective and not variance else format_score(score)
    text = f"{'final score' if is_final else 'best evaluation so far'} {value}"
    if variance > 0 or (variance == 0 and not is_objective):
        unit = "held-out " * is_final + ("call" if is_objective else "episode")
        text += f" ± {best.estimate.standard_error:.3g} over {format_plural(episode_count, unit)}"
    if best.truncated_count:
        limit = f" at {best.truncation_limit:,} steps" if best.truncation_limit else ""
        text += f" ({best.truncated_count} truncated{limit})"
    lines = [text + format_early_ends(best.early_end_fraction)]
    if best.metrics:
        lines.append(f"metrics: {format_metrics(best.metrics)}")
    if constraints := training.config.constraints:
        lines.append(format_feasibility(constraints, not best.violation if is_final else None))
    if is_objective and training.problem.dim <= MAX_PRINTED_DIM:
        lines.append("best point " + format_point(best.arrays["parameters"]))
    return lines
