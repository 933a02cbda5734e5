"""Successive halving: searches run side by side, and the worse half is dropped at intervals."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mpi_es.arrays import State, extract_group, nest_state, restore_state
from mpi_es.config.schema import Config
from mpi_es.distributed.executor import BatchResult
from mpi_es.evaluation.outcome import Findings
from mpi_es.evaluation.series import EpisodeSource, compute_samples
from mpi_es.problems.base import Problem
from mpi_es.problems.batch import Batch
from mpi_es.problems.records import Records
from mpi_es.scheduling.restarts import restart_stagnant_searches
from mpi_es.scheduling.scheduler import Scheduler
from mpi_es.scheduling.score_curve import (
    MAX_EPISODES,
    STALL_THRESHOLD,
    ScoreCurve,
    count_rungs,
    get_rung_cost,
)
from mpi_es.scores import estimate_mean
from mpi_es.search.search import Search, SearchRecord
from mpi_es.seeds import Stream
from mpi_es.strategies.auto import count_doublings

FIRST_RUNG_GENERATIONS = FIRST_RUNG_EPISODES = 8  # the first rung costs at least as much as both
SCORING_COST_FRACTION = 0.12  # of the cost since the last rung, at most
MIN_STALL_GENERATIONS = 15  # unless `restart_after` is set
DEFAULT_HALVING_INTERVAL = 100  # generations, for a strategy whose population does not double


class PoolEntry(NamedTuple):
    number: int  # determines the search's settings and seeds
    search: Search
    curve: ScoreCurve

    @property
    def state(self) -> State:
        return self.search.state | nest_state(curve=self.curve.state)


class HalvingScheduler(Scheduler):
    """Scores each search at the same costs, on whole episodes and their true return."""

    def __init__(
        self, config: Config, problem: Problem, create_search: Callable[[int], Search]
    ) -> None:
        self._config, self._problem, self._create_search = config, problem, create_search
        self._initial_score = np.array(np.nan)
        self._pool = list(map(self._create_entry, range(config.searches)))  # the leader is first
        self._running = list(self._pool)
        super().__init__([entry.search for entry in self._running])
        self._scored: list[PoolEntry] = []  # those that this generation scores
        self._scheduler_state: State = {
            "first_rung_cost": np.zeros(()),
            "initial_score": self._initial_score,
            "initial_episode_length": np.zeros(()),
        }

    @property
    def leading_search(self) -> Search:
        return self._pool[0].search

    @property
    def state(self) -> State:
        numbers = {
            name: np.array([entry.number for entry in entries])
            for name, entries in (("pool", self._pool), ("running", self._running))
        }
        others = {f"searches/{entry.number}": entry.state for entry in self._pool[1:]}
        own = nest_state(
            counters=self.counters.state, scheduler=self._scheduler_state | numbers, **others
        )
        return self._pool[0].state | own

    def load_state(self, saved: State) -> None:
        restore_state(self.counters.state, extract_group(saved, "counters"))
        restore_state(self._scheduler_state, extract_group(saved, "scheduler"))
        entries = {
            number: self._create_entry(number) for number in saved["scheduler/pool"].tolist()
        }
        self._pool = list(entries.values())
        for entry in self._pool:
            is_leading = entry is self._pool[0]
            state = saved if is_leading else extract_group(saved, f"searches/{entry.number}")
            entry.search.load_state(state)
            entry.curve.load_state(extract_group(state, "curve"))
        self._set_running([entries[number] for number in saved["scheduler/running"].tolist()])

    def ask(self) -> list[Batch]:
        """Return the running searches' batches, and then those that score a search's mean."""
        self._scored = [x for x in self._pool if self._count_rungs(x) > len(x.curve)]
        return super().ask() + [self._create_scoring_batch(entry) for entry in self._scored]

    def tell(self, batches: Sequence[Batch], results: Sequence[BatchResult]) -> list[SearchRecord]:
        count = len(self.searches)
        records = super().tell(batches[:count], results[:count])
        for entry, result in zip(self._scored, results[count:], strict=True):
            self._add_score(entry, result.records[0])
        for entry, result, record in zip(self._running, results, records, strict=False):
            step_cost = entry.search.fidelity.level.relative_cost
            self._add_cost(entry, step_cost * result.records["steps"].sum())
            record["search"] = entry.number
        first_cost, leader = self._scheduler_state["first_rung_cost"], self._pool[0]
        if not first_cost and self.counters.generation >= FIRST_RUNG_GENERATIONS:
            episode_cost = self._estimate_episode_cost(leader) * len(self._problem.names)
            first_cost[()] = max(leader.curve.cost, FIRST_RUNG_EPISODES * episode_cost)
        return records

    def apply_findings(self, findings: Findings) -> None:
        super().apply_findings(findings)
        if not self._scheduler_state["initial_episode_length"]:
            records = findings.exact_records
            score = estimate_mean(compute_samples(records, self._config.aggregate)).mean
            # With constraints, an infeasible initial policy may outscore every feasible one.
            if np.isnan(self._initial_score) and not self._config.constraints:
                self._initial_score[()] = score
            self._scheduler_state["initial_episode_length"][()] = max(records["steps"].mean(), 1)

    def reschedule(self) -> None:
        super().reschedule()
        self._select_searches()

    def _select_searches(self) -> None:
        restart_stagnant_searches(self.searches)
        self._choose_leader()
        self._pool[1:] = self._sort_candidates()[: self._get_width(self.counters.generation) - 1]
        self._set_running(self._pool)

    def _get_width(self, generation: int) -> int:
        """Return how many searches may run in `generation`."""
        interval = self._config.strategy_values.get("doubling_after") or DEFAULT_HALVING_INTERVAL
        halving_count = count_doublings(generation, interval)
        return max(self._config.searches >> halving_count, 1)

    def _choose_leader(self) -> None:
        for index in range(1, len(self._pool)) if self._scored else ():
            if self._should_lead(self._pool[index]):
                self._pool[0], self._pool[index] = self._pool[index], self._pool[0]

    def _should_lead(self, entry: PoolEntry) -> bool:
        return entry.curve.compare(self._pool[0].curve).compute_bound(-1) > 0

    def _sort_candidates(self) -> list[PoolEntry]:
        """Return the searches other than the leading one, the best at equal cost first."""
        if not self._scored:
            return self._pool[1:]
        return sorted(
            self._pool[1:], key=lambda x: (self._count_better_searches(x), -x.curve.get_score())
        )

    def _count_better_searches(self, entry: PoolEntry) -> int:
        """Count those that are ahead at equal cost, by a part of the leader's gain that matters."""
        margin = STALL_THRESHOLD * self._pool[0].curve.compute_total_gain()
        return sum(x.curve.compare_at_equal_cost(entry.curve).mean > margin for x in self._pool)

    def _set_running(self, entries: Sequence[PoolEntry]) -> None:
        self._running, self.searches = list(entries), [entry.search for entry in entries]

    def _create_entry(self, number: int) -> PoolEntry:
        curve = ScoreCurve(self._initial_score, self._config.restart_after or MIN_STALL_GENERATIONS)
        return PoolEntry(number, self._create_search(number), curve)

    def _count_rungs(self, entry: PoolEntry) -> int:
        return count_rungs(entry.curve.cost, float(self._scheduler_state["first_rung_cost"]))

    def _get_rung_cost(self, rung: int) -> float:
        return get_rung_cost(rung, float(self._scheduler_state["first_rung_cost"]))

    def _estimate_episode_cost(self, entry: PoolEntry, horizon: float = math.inf) -> float:
        length = entry.curve.episode_length or float(
            self._scheduler_state["initial_episode_length"]
        )
        return min(max(length, 1), horizon) * entry.search.fidelity.level.relative_cost

    def _create_scoring_batch(self, entry: PoolEntry) -> Batch:
        config, search, rung = self._config, entry.search, self._count_rungs(entry) - 1
        tasks = search.get_tasks(generation=0)
        budget = SCORING_COST_FRACTION * (self._get_rung_cost(rung) - self._get_rung_cost(rung - 1))
        needed_count = entry.curve.count_needed_episodes()
        count = int(min(budget / len(tasks) / self._estimate_episode_cost(entry), needed_count))
        limit = 2 * max(x.search.horizon.step_limit for x in self._pool)
        source = EpisodeSource(self._problem, config.aggregate, config.seed, Stream.RUNGS, 0, limit)
        seeds = source.draw_seeds(MAX_EPISODES)[: max(count, 2)]
        return source.create_batch(search.get_mean_policy(0).arrays, tasks, seeds)

    def _add_cost(self, entry: PoolEntry, cost: float) -> None:
        entry.curve.add_cost(cost)

    def _add_score(self, entry: PoolEntry, records: Records) -> None:
        samples = compute_samples(records, self._config.aggregate)
        if lagrangian := entry.search.lagrangian:
            samples = lagrangian.penalize_samples(samples, records, self.leading_search.lagrangian)
        entry.curve.add_samples(
            samples, self._count_rungs(entry), entry.search.age, records["steps"].mean()
        )
