"""Evaluates the distribution mean, keeps the best policy and decides whether it met the target."""

import math
import sys
from dataclasses import replace

import numpy as np

from mpi_es.arrays import State, extract_group, nest_state, restore_state
from mpi_es.config.schema import Config
from mpi_es.evaluation.best import BestPolicy
from mpi_es.evaluation.comparison import Comparison
from mpi_es.evaluation.confirmation import confirm_target
from mpi_es.evaluation.feasibility import (
    ConstrainedComparison,
    Verification,
    extend_until_clear,
    is_better,
)
from mpi_es.evaluation.metrics import estimate_metrics
from mpi_es.evaluation.outcome import Evaluation, EvaluationPlan, Findings
from mpi_es.evaluation.schedule import EvaluationSchedule
from mpi_es.evaluation.series import EpisodeSeries, EpisodeSource, Procedure, extend_series
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.problems.records import MAX_EPISODE_STEPS, Records
from mpi_es.scores import Estimate, EvaluatedPolicy, estimate_mean
from mpi_es.search.constraints import (
    MIN_VERIFICATION_EPISODES,
    Constraints,
    count_verification_episodes,
)
from mpi_es.search.counters import Counters
from mpi_es.search.search import Search, SearchRecord
from mpi_es.seeds import Stream

NOISE_UPDATE_RATE = 0.25
VERIFICATION_COST_FRACTION = 0.25  # of the search cost
FINAL_STANDARD_ERRORS = 3  # a final score this far below the target refutes a confirmation
# In a task with no step limit, one evaluation episode may take this fraction of the search's
# steps. An episode of the final score may take several times as many.
TRUNCATION_FRACTION, FINAL_TRUNCATION_FACTOR = 1 / 8, 4


class Evaluator:
    """Evaluates the search that each call is given, without changing that search."""

    def __init__(
        self, config: Config, problem: Problem, counters: Counters, initial_policy: EvaluatedPolicy
    ) -> None:
        self.config, self.problem, self._totals = config, problem, counters
        self.schedule = EvaluationSchedule(config, problem)
        self.best = BestPolicy(
            initial_policy.arrays, math.ceil(config.eval_episodes / 2), problem.metric_layout
        )
        self.constraints = Constraints(config, problem)
        # Excluded from `state`, so that resumed and uninterrupted runs match.
        self.previous_launch_policy: EvaluatedPolicy | None = None
        self.final_series: EpisodeSeries | None = None
        self._counters: State = {
            "evaluation_count": np.zeros((), np.int64),
            "failed_confirmations": np.zeros((), np.int64),
            "noise_variance": np.array(np.nan),  # a moving average of one return's variance
        }
        if self.constraints:
            self._counters["verification_cost"] = np.zeros(())
        self._scores_state = nest_state(
            evaluator=self.best.state | self._counters, schedule=self.schedule.state
        )

    @property
    def state(self) -> State:
        return nest_state(best=self.best.arrays) | self._scores_state

    def load_state(self, saved: State) -> None:
        restore_state(self.best.arrays, extract_group(saved, "best"))
        metrics = "evaluator/metrics"  # only some back ends have a column for `is_success`
        if np.shape(saved.get(metrics, ())) != np.shape(self._scores_state.get(metrics, ())):
            saved = {name: x for name, x in saved.items() if name != metrics}
        restore_state(self._scores_state, saved)

    @property
    def reached_target(self) -> bool:
        return self._meets_target(float(self.best.state["score_lower_bound"]))

    @property
    def evaluation_count(self) -> int:
        return int(self._counters["evaluation_count"])

    @property
    def failed_confirmation_count(self) -> int:
        return int(self._counters["failed_confirmations"])

    @property
    def noise_variance(self) -> float:
        variance = float(self._counters["noise_variance"])
        return 0.0 if math.isnan(variance) else variance

    @property
    def is_deterministic_objective(self) -> bool:
        """Whether repeated calls of an objective have never given different values."""
        return not self.problem.policy_model and not self.noise_variance

    @property
    def is_noisy_objective(self) -> bool:
        return not self.problem.policy_model and self.noise_variance > 0

    def get_saved_policy(self) -> EvaluatedPolicy:
        return self.previous_launch_policy or self.best.get_policy()

    def create_source(self, search: Search, stream: Stream, generation: int) -> EpisodeSource:
        config, step_count = self.config, self._totals.env_steps
        limit = max(2 * search.horizon.step_limit, int(TRUNCATION_FRACTION * step_count))
        factor = FINAL_TRUNCATION_FACTOR if stream == Stream.FINAL else 1
        limit = min(factor * limit, MAX_EPISODE_STEPS)
        return EpisodeSource(self.problem, config.aggregate, config.seed, stream, generation, limit)

    def create_comparison(
        self, candidate: EpisodeSeries, best: EvaluatedPolicy, may_verify: bool = True
    ) -> Comparison:
        """With constraints, this sets the `violation` of `candidate`."""
        if not self.constraints:
            return Comparison(candidate, best, self.noise_variance)
        verification = self.create_verification(candidate)
        return ConstrainedComparison(candidate, best, self.noise_variance, verification, may_verify)

    def create_verification(self, series: EpisodeSeries) -> Verification:
        max_episodes = self.count_verification_episodes(series)
        return Verification(series, self.constraints, max_episodes, bool(self.noise_variance))

    def count_verification_episodes(self, series: EpisodeSeries) -> int:
        episode_cost = max(series.step_count / max(len(series), 1), 1)
        return count_verification_episodes(float(self.schedule.state["search_cost"]) / episode_cost)

    def evaluate(self, search: Search, population: Batch) -> Procedure[Evaluation | None]:
        """Evaluate the mean if that is due in this generation, and otherwise return None."""
        generation = self._totals.generation
        if not any(plan := self._plan_evaluation(search, population)):
            return None
        needs_exact = plan.is_regular or plan.is_curve_point
        count = self.config.eval_episodes if needs_exact else self.schedule.probe_episodes
        is_member_at_target = (
            self.is_deterministic_objective
            and not self.best.violation
            and self._meets_target(self.best.score)
        )
        policy = (
            self.best.get_policy() if is_member_at_target else search.get_mean_policy(generation)
        )
        source = self.create_source(search, Stream.EVALUATION, generation)
        exact, approximate = EpisodeSeries(source, policy), EpisodeSeries(source, policy)
        if search.fidelity.is_approximate and (plan.is_regular or plan.is_probe):
            approximate = EpisodeSeries(source, policy, search.get_tasks(generation))
            yield from extend_series(count, *[exact] * needs_exact, approximate)
            if self._meets_target(approximate.estimate.mean):
                yield from extend_series(count, exact)
        else:
            yield from extend_series(count, exact)

        if self._meets_target(exact.estimate.mean) and source.truncation_limit < MAX_EPISODE_STEPS:
            # The target is confirmed only on episodes that no temporary step limit truncates.
            source.truncation_limit = MAX_EPISODE_STEPS
            if exact.truncated_count:
                yield from extend_series(count, exact := EpisodeSeries(source, policy))
        evaluation = Evaluation(plan, exact, approximate)
        if self._meets_target(exact.estimate.mean) and (yield from self._verify(evaluation)):
            yield from self._confirm_target(evaluation)
        if len(exact):
            yield from self._select_best(evaluation)
        return evaluation

    def commit(
        self,
        search: Search,
        population: Batch,
        records: Records,
        record: SearchRecord,
        evaluation: Evaluation | None,
    ) -> Findings | None:
        """Record the generation after the update of `search`, which returned `record`."""
        relative_cost = search.fidelity.get_level(record["cheap_substeps"]).relative_cost
        self.schedule.record_generation(population, records, evaluation, relative_cost)
        findings = None
        if evaluation and len(evaluation.exact):
            findings = self._create_findings(evaluation)
            self._commit_evaluation(evaluation)
        return findings

    def _plan_evaluation(self, search: Search, population: Batch) -> EvaluationPlan:
        schedule = self.schedule
        counts = self._totals.generation, self._totals.env_steps, self.evaluation_count
        return EvaluationPlan(
            schedule.is_regular_due(search.fidelity, self.is_deterministic_objective),
            schedule.is_probe_due(search.fidelity.is_approximate),
            not self.best.state["truncated_count"]  # such episodes are too long to repeat often
            and schedule.is_curve_point_due(population, *counts),
        )

    def _create_findings(self, evaluation: Evaluation) -> Findings:
        exact, approximate, samples = evaluation.exact, evaluation.approximate, None
        is_relevant = evaluation.plan.is_regular or self._meets_target(approximate.estimate.mean)
        if len(approximate) and is_relevant:
            samples = approximate.samples, exact.samples[: len(approximate)]
        is_long = 2 * len(exact) > self.config.confirm_episodes
        is_at_target = bool(evaluation.confirmation_cost) and is_long
        return Findings(exact.records, samples, self.best.score, is_at_target)

    def _commit_evaluation(self, evaluation: Evaluation) -> None:
        exact, was_noisy = evaluation.exact, bool(self.noise_variance)
        self._counters["evaluation_count"] += 1
        is_confirmed = evaluation.lower_bound > -math.inf
        self._counters["failed_confirmations"] += evaluation.attempted_target and not is_confirmed
        self._update_noise(exact.estimate)
        if comparison := evaluation.comparison:
            if comparison.contradicts_best:
                scores = np.array([self.best.score, comparison.best.estimate.mean])
                self._update_noise(estimate_mean(scores))
            # Selection biased the best policy's old estimate, so one of similar size replaces it.
            if 2 * len(comparison.best) >= max(int(self.best.state["episode_count"]), 1):
                self.best.set_estimate(comparison.best.estimate)
        seeds = exact.source.draw_seeds(self.schedule.probe_episodes)
        if evaluation.is_best:
            policy = exact.get_evaluated_policy()
            self.best.replace(policy, seeds, exact.samples, evaluation.lower_bound)
        elif comparison and comparison.is_best_outdated:
            best = comparison.best
            self.best.replace(best.get_evaluated_policy(), seeds, best.samples)
        if self.constraints:
            self._commit_constraints(evaluation, was_noisy)
        if evaluation.supersedes_previous_launch:
            self.previous_launch_policy = None
        self.final_series = evaluation.final

    def _commit_constraints(self, evaluation: Evaluation, was_noisy: bool) -> None:
        self._counters["verification_cost"] += evaluation.verification_cost
        deviations = self.constraints.estimate_excess(evaluation.exact.records)[1]
        if not self.noise_variance and (deviations > 0).any():  # only a metric is noisy
            self._counters["noise_variance"][()] = sys.float_info.min
        is_sample_small = self.best.state["episode_count"] < MIN_VERIFICATION_EPISODES
        if self.noise_variance and not was_noisy and is_sample_small and not self.best.violation:
            self.best.set_violation(math.inf)  # it was verified as if there were no noise

    def consider_members(self, population: Batch, records: Records, record: SearchRecord) -> None:
        """Make the best member the best policy if it is better. Its fitness is an exact score."""
        # Low-rank members are never built, and a block rounds differently from a single call.
        if not self.is_deterministic_objective or self.reached_target or self.config.module:
            return
        scores, score, violation = record["fitness"], float(record["best_fitness"]), 0.0
        if self.constraints:
            scores, violation = self.constraints.select_least_violating(records)
            score = float(scores.max())
        if math.isfinite(score) and is_better(
            score, violation, self.best.score, self.best.violation
        ):
            index = (scores == score).argmax(keepdims=True)
            arrays = self.best.arrays | {"parameters": population.build(index)[0]}
            policy = EvaluatedPolicy(arrays, self._totals.generation, Estimate(score, 0.0, 1))
            metrics = estimate_metrics(self.problem.metric_layout, records[index[0]])
            policy = policy._replace(metrics=metrics, violation=violation)
            self.best.replace(policy, population.seeds[index, 0, 0], records["return"][index, 0, 0])
            previous = self.previous_launch_policy
            if previous and not is_better(
                previous.estimate.mean, previous.violation, score, violation
            ):
                self.previous_launch_policy = None

    def _may_verify(self) -> bool:
        """A verification that has started runs to its end, so it can overdraw this budget."""
        budget = VERIFICATION_COST_FRACTION * self.schedule.state["search_cost"]
        return bool(self.constraints) and bool(self._counters["verification_cost"] <= budget)

    def _verify(self, evaluation: Evaluation) -> Procedure[bool]:
        """Return whether the evaluated policy is known to meet all constraints."""
        if not self.constraints:
            return True
        verification = self.create_verification(evaluation.exact)
        if self._may_verify():
            yield from verification.run()
        evaluation.verification_cost += verification.step_count
        return not evaluation.exact.violation

    def _confirm_target(self, evaluation: Evaluation) -> Procedure[None]:
        exact, config = evaluation.exact, self.config
        evaluation.attempted_target, initial_cost = True, exact.step_count
        lower_bound = yield from confirm_target(exact, config, self.failed_confirmation_count)
        evaluation.confirmation_cost = exact.step_count - initial_cost
        if lower_bound > -math.inf:
            # The final score is needed anyway, so its episodes also test the confirmation.
            source = replace(exact.source, stream=Stream.FINAL, index=self._totals.generation + 1)
            final = EpisodeSeries(source, exact.policy)
            yield from extend_series(config.final_episodes, final)
            if self.constraints:
                max_count = self.count_verification_episodes(final)
                yield from extend_until_clear(final, self.constraints, max_count)
            evaluation.confirmation_cost += final.step_count
            pooled = estimate_mean(np.concatenate((exact.samples, final.samples)))
            # The earlier episodes may have profited from state in a used environment instance.
            upper_bound = (
                final.estimate.mean + FINAL_STANDARD_ERRORS * final.estimate.standard_error
            )
            is_refuted = math.isfinite(upper_bound) and not self._meets_target(upper_bound)
            is_refuted |= bool(final.violation)
            if self._meets_target(pooled.mean - pooled.standard_error) and not is_refuted:
                evaluation.lower_bound, evaluation.final = lower_bound, final

    def _select_best(self, evaluation: Evaluation) -> Procedure[None]:
        exact, budget = evaluation.exact, self.schedule.comparison_budget
        if evaluation.final is not None:
            evaluation.is_best = evaluation.supersedes_previous_launch = True
            return
        evaluation.comparison = comparison = self.create_comparison(
            exact, self.best.get_policy(), self._may_verify()
        )
        yield from comparison.run(budget)
        if isinstance(comparison, ConstrainedComparison):
            evaluation.verification_cost += (
                comparison.verification.step_count + comparison.step_count
            )
        evaluation.is_best = comparison.is_candidate_preferred
        if evaluation.is_best and self.previous_launch_policy:
            comparison = self.create_comparison(exact.copy(), self.previous_launch_policy)
            yield from comparison.run(budget)
            evaluation.supersedes_previous_launch = comparison.is_candidate_preferred

    def _update_noise(self, estimate: Estimate) -> None:
        if math.isfinite(estimate.variance):
            noise = self._counters["noise_variance"]
            previous = estimate.variance if np.isnan(noise) else float(noise)
            noise[()] = previous + NOISE_UPDATE_RATE * (estimate.variance - previous)

    def _meets_target(self, score: float) -> bool:
        return self.config.target is not None and score >= self.config.target
