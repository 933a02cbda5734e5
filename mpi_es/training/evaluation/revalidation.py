"""On resume: checks that the problem still gives the returns behind the stored scores."""

import math

import numpy as np

from mpi_es import formats
from mpi_es.arrays import is_shared
from mpi_es.scores import EvaluatedPolicy, estimate_mean, get_sign
from mpi_es.seeds import Stream
from mpi_es.training.evaluation.evaluator import Evaluator
from mpi_es.training.evaluation.series import (
    EpisodeSeries,
    Procedure,
    compute_samples,
    extend_series,
)
from mpi_es.training.search import Search

# Format 1 stores no reference episodes, so an environment's score must be clearly off.
FORMAT_1_TOLERANCE = 0.25


def revalidate_scores(evaluator: Evaluator, search: Search) -> Procedure[str | None]:
    """Returns a note if the problem has changed. `evaluator.retained` is the run file's policy.

    Repeating episodes detects any edit that matters: of code, of a model or of a data file.
    """
    best, config, saved = evaluator.best, evaluator.config, evaluator.retained
    assert saved
    if math.isnan(best.score):
        evaluator.retained = saved if math.isfinite(saved.estimate.mean) else None
        return None
    seeds, expected = best.state["reference_seeds"], best.state["reference_samples"]
    source = evaluator.create_source(Stream.EVALUATION, int(best.state["generation"]) + 1)
    if is_format_1 := np.isnan(expected).all():
        seeds = source.draw_seeds(len(seeds))
    source.truncation_limit = best.get_policy().truncation_limit
    # A block's rounding depends on its episodes, so the evaluation's whole first stage is repeated.
    first_stage = evaluator.create_source(Stream.EVALUATION, int(best.state["generation"]))
    extra_seeds = first_stage.draw_seeds(evaluator.schedule.probe_episodes)[len(seeds) :]
    tasks = evaluator.problem.get_tasks()
    [records] = yield [source.create_batch(best.arrays, tasks, np.append(seeds, extra_seeds))]
    samples = compute_samples(records[0, :, : len(seeds)], config.aggregate)
    estimate = estimate_mean(samples)
    if is_format_1:
        tolerance = FORMAT_1_TOLERANCE if evaluator.problem.policy_model else 1e-9
        is_changed = not math.isclose(estimate.mean, best.score, rel_tol=tolerance)
    else:
        is_changed = bool((np.abs(samples - expected) > 1e-9 * np.abs(expected)).any())
    if all(_are_equal(array, saved.arrays[name]) for name, array in best.arrays.items()):
        evaluator.retained = None
    if not is_changed:
        return None

    old_score = estimate_mean(expected).mean if not is_format_1 else best.score
    best.replace(best.get_policy()._replace(estimate=estimate), seeds, samples)
    search.reset_stagnation()
    if evaluator.retained:
        series = EpisodeSeries(source, saved)
        evaluator.retained = EvaluatedPolicy(saved.arrays, saved.generation)
        yield from extend_series(config.eval_episodes, series)
        evaluator.retained = series.get_evaluated_policy()
    sign = get_sign(config.minimize)
    old, new = (formats.format_score(sign * score) for score in (old_score, estimate.mean))
    return (
        f"the problem has changed since the last launch, or is not deterministic: the best policy "
        f"scored {old}, and now scores {new} on the same seeds. Stored scores are measured again"
    )


def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """A run file holds each shared vector once, so equal ones are loaded as one object."""
    return first is second if is_shared(first) else np.array_equal(first, second)
