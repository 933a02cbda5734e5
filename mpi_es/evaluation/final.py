"""The end of a launch: select the policy to report, and score it on held-out episodes."""

import math
from collections.abc import Iterator

from mpi_es.evaluation.comparison import MIN_EPISODES
from mpi_es.evaluation.evaluator import Evaluator
from mpi_es.evaluation.feasibility import extend_until_clear
from mpi_es.evaluation.series import EpisodeSeries, Procedure, extend_series
from mpi_es.scores import EvaluatedPolicy
from mpi_es.search.search import Search
from mpi_es.seeds import Stream

MAX_LISTED = 5  # violated constraints in a note


class FinalEvaluation:
    """Selects and scores the result. It changes no state, so the run can be extended exactly.

    `policy` is valid after every round, as the time limit can cancel either procedure.
    """

    def __init__(
        self, evaluator: Evaluator, search: Search, last_mean: EvaluatedPolicy, rank_count: int
    ) -> None:
        self._evaluator, self._config, self._rank_count = evaluator, evaluator.config, rank_count
        source = evaluator.create_source(search, Stream.EVALUATION, last_mean.generation)
        self._final_source = evaluator.create_source(search, Stream.FINAL, last_mean.generation)
        self.last_mean = EpisodeSeries(source, last_mean)
        self.policy = evaluator.get_saved_policy()
        self._violations: list[str] = []  # on the held-out episodes
        self._kept_previous_launch, self._is_deterministic = (
            False,
            evaluator.is_deterministic_objective,
        )

    def select_policy(self) -> Procedure[None]:
        evaluator, last_mean = self._evaluator, self.last_mean
        if evaluator.reached_target:
            return
        yield from extend_series(self._config.eval_episodes, last_mean)
        # The step budget is max(search cost, cost of two final scores).
        episode_count = 2 * max(self._config.final_episodes, MIN_EPISODES)
        budget = episode_count * last_mean.step_count / len(last_mean)
        search_cost = float(evaluator.schedule.state["search_cost"])
        budget = max(budget * (not last_mean.truncated_count), search_cost)

        comparison = evaluator.create_comparison(last_mean, evaluator.best.get_policy())
        while True:
            winner = last_mean if comparison.is_candidate_ahead else comparison.best
            selected = winner.get_evaluated_policy() if len(winner) else winner.policy
            self.policy = evaluator.previous_launch_policy or selected
            if not comparison.needs_episodes(budget):
                break
            yield from comparison.run_stage()
            self._is_deterministic &= not comparison.contradicts_best

        if evaluator.previous_launch_policy:
            yield from extend_series(self._config.eval_episodes, winner)
            comparison = evaluator.create_comparison(
                winner.copy(), evaluator.previous_launch_policy
            )
            yield from comparison.run(budget)
            self._kept_previous_launch = comparison.is_best_clearly_better
            self.policy = (
                evaluator.previous_launch_policy if self._kept_previous_launch else selected
            )

    def score_policy(self) -> Procedure[None]:
        evaluator, total_count = self._evaluator, self._config.final_episodes
        series = evaluator.final_series
        if series is None:
            series = EpisodeSeries(self._final_source, self.policy)
        while True:
            if len(series):
                self._set_held_out_policy(series)
            if len(series) >= total_count or self._is_settled(series):
                break
            yield from extend_series(min(self._get_next_count(len(series)), total_count), series)
        if evaluator.constraints and series is not evaluator.final_series:
            max_count = evaluator.count_verification_episodes(series)
            yield from extend_until_clear(series, evaluator.constraints, max_count)
            self._set_held_out_policy(series)

    def _set_held_out_policy(self, series: EpisodeSeries) -> None:
        constraints = self._evaluator.constraints
        series.violation = constraints.measure_violation(series.records)
        self._violations = constraints.describe_violations(series.records) if constraints else []
        self.policy = series.get_evaluated_policy(is_held_out=True)

    def get_notes(self, cancellation_reason: str | None) -> Iterator[str]:
        if self._kept_previous_launch:
            yield (
                f"an earlier launch's policy, of generation {self.policy.generation}, is clearly "
                "better than this launch's, so it remains the result"
            )
        returns, estimate = self.policy.held_out_returns, self.policy.estimate
        episode_count = 0 if returns is None else returns.shape[1]
        if (skipped_count := episode_count - estimate.episode_count) > 0:
            yield (
                f"{skipped_count} of the final score's {episode_count} episodes raised or timed "
                "out. The score covers only the others"
            )
        elif episode_count and math.isnan(estimate.mean):
            yield "the final score is missing: some of its returns are NaN or infinite"
        if self._violations:
            shown, omitted = self._violations[:MAX_LISTED], self._violations[MAX_LISTED:]
            yield (
                "no feasible policy was found, so the result is the one with the least violation: "
                + "; ".join(shown + [f"and {len(omitted)} more"] * bool(omitted))
                + ". Train for longer, or relax --constraints"
            )
        if cancellation_reason:
            yield (
                f"{cancellation_reason} cancelled the final score after "
                f"{episode_count} of {self._config.final_episodes} episodes. "
                "`eval` scores the saved policy"
            )

    def _is_settled(self, series: EpisodeSeries) -> bool:
        """Return whether more episodes would only repeat a value or reach the step limit again."""
        is_repeating = self._is_deterministic and series.estimate.variance == 0
        return is_repeating or 0 < len(series) <= series.truncated_count

    def _get_next_count(self, episode_count: int) -> int:
        may_settle = self._is_deterministic or self.policy.truncated_count
        if may_settle and not episode_count:
            return 2
        # Stages leave a partial score if the time limit expires, but they would split a block.
        if self._config.time_limit and not self._evaluator.problem.evaluates_in_blocks:
            return max(2 * episode_count, self._rank_count, 2)
        return self._config.final_episodes
