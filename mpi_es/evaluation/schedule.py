"""Decides when to evaluate. Costs are counted in exact-physics steps, never in time."""

import math

import numpy as np

from mpi_es.arrays import State, increment
from mpi_es.config.schema import Config
from mpi_es.evaluation.outcome import Evaluation
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.problems.records import Records
from mpi_es.scores import aggregate_tasks, compute_mean
from mpi_es.search.fidelity import FidelityController, get_near_target_score

# The search cost between regular evaluations is this fraction of all search cost so far.
INTERVAL_GROWTH = 0.5
MIN_INTERVAL, MAX_INTERVAL = 4, 30  # limits of that interval, in evaluation costs
PROBED_MISMATCH_INTERVAL = 12  # near the target, probes compare the fidelity levels too
TRACKING_INTERVAL_GROWTH = 0.05  # applies without MAX_INTERVAL if members' fitnesses are exact
CURVE_POINTS, MAX_CURVE_COST_FACTOR = 20, 2  # the factor is relative to the search's cost
# A block shares its matrix products or simulator calls among more episodes than an evaluation.
BLOCK_STEP_COST = 1 / 8
# Probes and comparisons may cost these fractions of the search cost.
PROBE_COST_FRACTION = 0.12
COMPARISON_COST_FRACTION = 0.05
INITIAL_BUDGET_EVALUATIONS = 2  # the initial probe and comparison budgets, in evaluations
# A job's config has one evaluation episode per RANKS_PER_EPISODE ranks, up to this many.
LARGE_JOB_EPISODES, RANKS_PER_EPISODE = 32, 2
LARGE_JOB_PROBE_INTERVAL = 1.5  # in evaluation costs, where regular evaluations replace probes


def is_large_job(config: Config) -> bool:
    """Return whether `config` has the default sizes of 64 or more ranks."""
    if config.objective or config.block_size:
        return False
    has_large_evaluation = config.eval_episodes * len(config.env) >= LARGE_JOB_EPISODES
    member_count = (config.population or 0) * config.searches
    return has_large_evaluation and member_count >= RANKS_PER_EPISODE * config.eval_episodes


def _count_search_episodes(config: Config) -> int:
    return (config.population or 0) * config.episodes_per_member


class EvaluationSchedule:
    def __init__(self, config: Config, problem: Problem) -> None:
        self._config, self._problem = config, problem
        # A probe uses half the episodes, except in blocks, where fewer would save little.
        self.probe_episodes = math.ceil(config.eval_episodes / (2 - problem.evaluates_in_blocks))
        self._is_large_job = is_large_job(config)
        names = (
            *("search_cost", "search_cost_since_evaluation", "steps_since_evaluation"),
            *("evaluation_cost", "probe_cost", "total_probe_cost", "total_comparison_cost"),
            "is_near_target",
        )
        self.state: State = {name: np.zeros(()) for name in names}

    @property
    def comparison_budget(self) -> float:
        state = self.state
        initial_budget = INITIAL_BUDGET_EVALUATIONS * state["evaluation_cost"]
        proportional_budget = COMPARISON_COST_FRACTION * state["search_cost"]
        return float(proportional_budget + initial_budget - state["total_comparison_cost"])

    def is_regular_due(self, fidelity: FidelityController, tracks_members: bool) -> bool:
        cost = float(self.state["evaluation_cost"])
        if self._config.eval_every:
            return not cost or bool(self.state["steps_since_evaluation"] >= self._config.eval_every)
        if self._is_large_job:  # all ranks wait, so it costs an episode per search episode
            evaluation_size = self._config.eval_episodes * len(self._config.env)
            cost *= _count_search_episodes(self._config) / evaluation_size
        search_cost, max_interval = float(self.state["search_cost"]), float(MAX_INTERVAL)
        if fidelity.has_mismatch:
            max_interval = (
                PROBED_MISMATCH_INTERVAL if self.state["is_near_target"] else MIN_INTERVAL
            )
        if self._is_large_job and self.state["is_near_target"] and not fidelity.is_approximate:
            max_interval = LARGE_JOB_PROBE_INTERVAL
        interval = min(max(INTERVAL_GROWTH * search_cost, MIN_INTERVAL * cost), max_interval * cost)
        if tracks_members:
            interval = max(interval, TRACKING_INTERVAL_GROWTH * search_cost)
        return float(self.state["search_cost_since_evaluation"]) >= interval

    def is_probe_due(self, is_approximate: bool) -> bool:
        state = self.state
        # On a large job, a probe on exact physics would take as long as a regular evaluation.
        if not state["is_near_target"] or (self._is_large_job and not is_approximate):
            return False
        initial_budget: float = INITIAL_BUDGET_EVALUATIONS
        if is_approximate:  # otherwise one failed confirmation would suppress a dozen probes
            initial_budget += self._config.confirm_episodes / self._config.eval_episodes
        budget = (
            PROBE_COST_FRACTION * state["search_cost"] + initial_budget * state["evaluation_cost"]
        )
        return bool(state["total_probe_cost"] + state["probe_cost"] <= budget)

    def is_curve_point_due(
        self, population: Batch, generation: int, env_steps: int, evaluation_count: int
    ) -> bool:
        config, state = self._config, self.state
        if evaluation_count >= CURVE_POINTS or config.eval_every or config.block_size:
            return False
        curve_cost = (evaluation_count - 1) * state["evaluation_cost"]
        if curve_cost > MAX_CURVE_COST_FACTOR * state["search_cost"]:
            return False
        if config.target is None:
            # This ignores the budget's size, so that an extended run equals a longer one.
            return bool(config.generations or config.steps)
        generations, steps = config.generations or math.inf, config.steps or math.inf
        max_length = self._problem.step_limit or self._problem.search_step_limit or 1
        min_generations_left = min(
            generations - generation, (steps - env_steps) / (max_length * population.seeds.size)
        )
        progress = max(generation / generations, env_steps / steps)
        progress *= not self._is_large_job  # each point would hold up all ranks
        return evaluation_count <= max(CURVE_POINTS * progress, CURVE_POINTS - min_generations_left)

    def record_generation(
        self,
        population: Batch,
        records: Records,
        evaluation: Evaluation | None,
        relative_cost: float,
    ) -> None:
        """Add a generation's costs. A step cost `relative_cost` times an exact-physics step."""
        state, step_count, probe_score = self.state, records["steps"].sum(), -math.inf
        if evaluation:
            self._record_evaluation(evaluation, records, relative_cost)
            if evaluation.plan.is_regular or evaluation.plan.is_probe:
                probe_score = (evaluation.approximate or evaluation.exact).estimate.mean
        cost = step_count * relative_cost * (BLOCK_STEP_COST if self._config.block_size else 1)
        increment(state["search_cost"], cost)
        increment(state["search_cost_since_evaluation"], cost)
        increment(state["steps_since_evaluation"], step_count)
        if (target := self._config.target) is not None:
            returns, step_limit = records["return"], self._problem.step_limit
            if step_limit and population.horizon < step_limit:  # extrapolate to whole episodes
                is_cut = records["steps"] == population.horizon
                returns = np.where(is_cut, returns * (step_limit / population.horizon), returns)
            scores = aggregate_tasks(compute_mean(returns), self._config.aggregate)
            threshold = get_near_target_score(target)
            state["is_near_target"][()] = probe_score >= threshold or (scores >= threshold).any()

    def _record_evaluation(
        self, evaluation: Evaluation, search_records: Records, relative_cost: float
    ) -> None:
        plan, exact, state = evaluation.plan, evaluation.exact, self.state
        steps_per_episode = exact.step_count / max(len(exact), 1)
        state["total_probe_cost"] += evaluation.confirmation_cost
        if evaluation.comparison:
            state["total_comparison_cost"] += evaluation.comparison.step_count
        if plan.is_regular:
            state["evaluation_cost"][()] = max(steps_per_episode * self._config.eval_episodes, 1)
            state["search_cost_since_evaluation"][()] = state["steps_since_evaluation"][()] = 0
        elif plan.is_probe:
            step_counts = evaluation.approximate.records["steps"]
            # On a large job, all ranks wait for the steps that outlast the search's episodes.
            delay = self._is_large_job * (
                step_counts.max(initial=0) - search_records["steps"].max()
            )
            approximate_cost = relative_cost * max(step_counts.sum(), delay * search_records.size)
            exact_cost = steps_per_episode * self.probe_episodes
            state["probe_cost"][()] = approximate_cost or exact_cost
            state["total_probe_cost"] += approximate_cost + exact_cost
