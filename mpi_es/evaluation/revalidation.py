"""On resume: checks that the problem still gives the returns behind the stored scores."""

import math

import numpy as np

from mpi_es import formats
from mpi_es.arrays import is_shared
from mpi_es.evaluation.evaluator import Evaluator
from mpi_es.evaluation.metrics import estimate_metrics, have_equal_first_values
from mpi_es.evaluation.series import EpisodeSeries, Procedure, compute_samples, extend_series
from mpi_es.scores import EvaluatedPolicy, estimate_mean, get_sign
from mpi_es.search.search import Search
from mpi_es.seeds import Stream

# Without stored returns of single episodes, only a large change of the score is evidence.
SCORE_TOLERANCE = 0.25


def revalidate_scores(evaluator: Evaluator, search: Search) -> Procedure[str | None]:
    """Return a note if the problem has changed since the run file was written.

    Repeating episodes detects any edit that matters: of code, of a model or of a data file.
    """
    best, config, saved = evaluator.best, evaluator.config, evaluator.previous_launch_policy
    assert saved
    if math.isnan(best.score):
        evaluator.previous_launch_policy = saved if math.isfinite(saved.estimate.mean) else None
        return None
    seeds, expected = best.state["reference_seeds"], best.state["reference_samples"]
    source = evaluator.create_source(search, Stream.EVALUATION, int(best.state["generation"]) + 1)
    if lacks_reference := np.isnan(expected).all():
        seeds = source.draw_seeds(len(seeds))
    source.truncation_limit = best.get_policy().truncation_limit
    # A block's rounding depends on its episodes, so the evaluation's whole first stage is repeated.
    first_stage = evaluator.create_source(search, Stream.EVALUATION, int(best.state["generation"]))
    extra_seeds = first_stage.draw_seeds(evaluator.schedule.probe_episodes)[len(seeds) :]
    tasks = evaluator.problem.get_tasks()
    [records] = yield [source.create_batch(best.arrays, tasks, np.append(seeds, extra_seeds))]
    samples = compute_samples(records[0, :, : len(seeds)], config.aggregate)
    estimate = estimate_mean(samples)
    if lacks_reference:
        tolerance = SCORE_TOLERANCE if evaluator.problem.policy_model else 1e-9
        is_changed = not math.isclose(estimate.mean, best.score, rel_tol=tolerance)
    else:
        is_changed = bool((np.abs(samples - expected) > 1e-9 * np.abs(expected)).any())
    metrics = estimate_metrics(evaluator.problem.metric_layout, records[0, :, : len(seeds)])
    is_changed |= not have_equal_first_values(metrics, best.get_policy().metrics)
    if all(_are_equal(array, saved.arrays[name]) for name, array in best.arrays.items()):
        evaluator.previous_launch_policy = None
    if not (is_changed and evaluator.problem.is_repeatable):
        return None

    old_score = estimate_mean(expected).mean if not lacks_reference else best.score
    violation = math.inf if evaluator.constraints else 0.0  # feasibility must be verified again
    policy = best.get_policy()._replace(estimate=estimate, metrics=metrics, violation=violation)
    best.replace(policy, seeds, samples)
    if evaluator.previous_launch_policy:
        series = EpisodeSeries(source, saved._replace(violation=violation))
        evaluator.previous_launch_policy = EvaluatedPolicy(
            saved.arrays, saved.generation, violation=violation
        )
        yield from extend_series(config.eval_episodes, series)
        evaluator.previous_launch_policy = series.get_evaluated_policy()
    sign = get_sign(config.minimize)
    old, new = (formats.format_score(sign * score) for score in (old_score, estimate.mean))
    return (
        f"the problem has changed since the last launch, or is not deterministic: the best policy "
        f"scored {old}, and now scores {new} on the same seeds. Stored scores are measured again"
    )


def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare two arrays. Equal shared vectors are loaded as one object, so identity suffices."""
    return first is second if is_shared(first) else np.array_equal(first, second)
