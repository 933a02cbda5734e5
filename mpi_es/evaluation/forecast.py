"""Lists the episodes that an evaluation's later stages may request, so that they can run early."""

from mpi_es.config.schema import Config
from mpi_es.evaluation.comparison import MAX_EPISODES, MIN_EPISODES
from mpi_es.evaluation.confirmation import count_confirmation_episodes
from mpi_es.evaluation.evaluator import Evaluator
from mpi_es.evaluation.series import EpisodeSeries
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.scores import EvaluatedPolicy
from mpi_es.search.search import Search
from mpi_es.seeds import Stream


def can_prefetch(config: Config, problem: Problem) -> bool:
    """Return whether an extra episode always ends, and cannot change another episode's record."""
    model = problem.policy_model
    is_compiled = problem.backend_name == "compiled" and bool(model and model.action_kernel)
    has_blocks = bool(config.perturbation_rank) or problem.evaluates_in_blocks
    return is_compiled and not (has_blocks or problem.search_step_limit or config.episode_timeout)


def forecast_evaluation(evaluator: Evaluator, search: Search, generation: int) -> list[Batch]:
    """Return the batches that `Evaluator.evaluate` may request, the likeliest first."""
    config, policy = evaluator.config, search.get_mean_policy(generation)
    source = evaluator.create_source(search, Stream.EVALUATION, generation)
    candidate = EpisodeSeries(source, policy)
    batches = [candidate.create_batch(config.eval_episodes)]
    if config.target is not None:
        extra_count = count_confirmation_episodes(config, evaluator.failed_confirmation_count)
        batches.append(candidate.create_batch(config.eval_episodes + extra_count))
        batches.append(_create_final_batch(evaluator, search, policy, generation + 1))
    return batches + _forecast_comparison(evaluator, candidate)


def forecast_final_evaluation(
    evaluator: Evaluator, search: Search, last_mean: EpisodeSeries
) -> list[Batch]:
    """Return the batches that `FinalEvaluation` may request, the likeliest first."""
    generation = last_mean.policy.generation
    policies = last_mean.policy, evaluator.get_saved_policy()
    batches = [_create_final_batch(evaluator, search, x, generation) for x in policies]
    return batches + _forecast_comparison(evaluator, EpisodeSeries(last_mean.source, policies[0]))


def _create_final_batch(
    evaluator: Evaluator, search: Search, policy: EvaluatedPolicy, index: int
) -> Batch:
    source = evaluator.create_source(search, Stream.FINAL, index)
    return EpisodeSeries(source, policy).create_batch(evaluator.config.final_episodes)


def _forecast_comparison(evaluator: Evaluator, candidate: EpisodeSeries) -> list[Batch]:
    if not evaluator.evaluation_count:  # there is no best policy yet
        return []
    best = EpisodeSeries(candidate.source, evaluator.best.get_policy())
    counts = [max(MIN_EPISODES, evaluator.config.eval_episodes)]
    while counts[-1] < MAX_EPISODES:
        counts.append(2 * counts[-1])
    return [series.create_batch(count) for count in counts for series in (candidate, best)]
