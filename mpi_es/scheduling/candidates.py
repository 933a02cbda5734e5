"""The scheduler of `auto`, which gives candidate searches time slices beside the leading one.

Candidates get few steps while the leading search improves, and most of them once it does not.
"""

from collections.abc import Callable

import numpy as np

from mpi_es.arrays import increment
from mpi_es.config.schema import Config
from mpi_es.evaluation.outcome import Findings
from mpi_es.problems.base import Problem
from mpi_es.problems.records import Records
from mpi_es.scheduling.halving import HalvingScheduler, PoolEntry
from mpi_es.scheduling.portfolio import VARIANTS, get_variant_index
from mpi_es.scheduling.score_curve import STALL_THRESHOLD
from mpi_es.search.search import Search
from mpi_es.strategies.recovery import MAX_INVALID_GENERATIONS

# The candidates' cost per unit of the leading search's, while that improves and at no gain.
MIN_SHARE, MAX_SHARE = 0.25, 3.0
MIN_COST_FRACTION = 0.5  # of the cost of its variant's earlier searches, which a candidate gets
MAX_HALVINGS = 2  # of a variant's share, since a search that starts slowly may win later
MAX_DELAY = 0.25  # the mean fraction by which a candidate may lengthen side-by-side generations


class CandidateScheduler(HalvingScheduler):
    """Keeps a candidate of each variant. A time slice lasts until a search is scored."""

    has_converged = False  # a new candidate may do better than any search so far

    def __init__(
        self, config: Config, problem: Problem, create_search: Callable[[int], Search]
    ) -> None:
        super().__init__(config, problem, create_search)
        variants = [get_variant_index(entry.number) for entry in self._pool]
        self._search_counts = np.bincount(variants, minlength=len(VARIANTS))
        self._dropped_costs = np.zeros(len(VARIANTS))  # of each variant's earlier searches
        self._budget = np.zeros(())  # the cost that candidates may still spend
        self._scheduler_state |= {
            "search_counts": self._search_counts,
            "dropped_costs": self._dropped_costs,
            "candidate_budget": self._budget,
        }

    def _select_searches(self) -> None:
        generation = self.counters.generation
        is_slice_over = self._scored or any(map(_keeps_failing, self.searches))
        if not is_slice_over and self._get_width(generation - 1) == 1:
            return
        previous_leader, width = self._pool[0], self._get_width(generation)
        self._choose_leader()
        if (leader := self._pool[0]) is not previous_leader:
            self._budget[()] = 0  # the previous leader's stall does not count against this one
            description = VARIANTS[get_variant_index(leader.number)].description
            text = f"search {leader.number} now has the best score, with {description}"
            self.notes.append((f"leader {leader.number}", text))
        self._replace_candidates(max(width - 1, len(VARIANTS) * bool(self._config.restart_after)))
        candidates = sorted(self._pool[1:], key=self._compute_weighted_cost)
        if width > 1:
            self._set_running([leader, *filter(self._can_run_beside_leader, candidates)][:width])
        elif candidates and self._fits_budget(candidates[0]):
            self._set_running(self._fill_generation(*candidates))
        else:
            self._set_running(self._fill_generation(leader, *candidates))

    def _fill_generation(self, first: PoolEntry, *others: PoolEntry) -> list[PoolEntry]:
        """Return `first`, and the `others` that fit on the ranks that it would leave idle."""
        capacity = self._config.searches * self._config.strategy_values["population"]
        entries, max_cost = [first], (1 + MAX_DELAY) * self._estimate_member_cost(first)
        for entry in others:
            member_count = sum(x.search.strategy.population for x in (*entries, entry))
            if member_count <= capacity and self._estimate_member_cost(entry) <= max_cost:
                entries.append(entry)
        return entries

    def _should_lead(self, entry: PoolEntry) -> bool:
        """A young search cannot displace an improving one, as its gain may be a local optimum."""
        curve = self._pool[0].curve
        is_comparable = 2 * entry.curve.cost >= curve.cost or curve.has_stalled
        return (
            is_comparable
            and entry.curve.exceeds_initial_score(curve)
            and super()._should_lead(entry)
        )

    def _replace_candidates(self, count: int) -> None:
        """Keep the best `count` that need no replacement, and add some of the rarest variants."""
        kept = [x for x in self._sort_candidates() if not self._should_replace(x)][:count]
        for entry in self._pool[1:]:
            if entry not in kept:
                self._dropped_costs[get_variant_index(entry.number)] += entry.curve.cost
        while len(kept) < count:
            variants = [get_variant_index(entry.number) for entry in kept]
            index = min((*range(1, len(VARIANTS)), 0), key=variants.count)
            kept.append(self._create_entry(index + len(VARIANTS) * int(self._search_counts[index])))
            self._search_counts[index] += 1
        self._pool[1:] = kept

    def _should_replace(self, entry: PoolEntry) -> bool:
        """Return whether a candidate has stalled after its minimum cost, or only fails.

        One that is older than the leading search is kept, as a noisy score may have displaced it.
        """
        leading = self._pool[0].curve
        dropped_cost = self._dropped_costs[get_variant_index(entry.number)]
        return _keeps_failing(entry.search) or bool(
            self._config.restart_after
            and entry.curve.cost >= MIN_COST_FRACTION * dropped_cost
            and len(entry.curve) <= len(leading)
            and entry.curve.has_stalled
            and not entry.curve.is_promising(leading)
        )

    def _compute_weighted_cost(self, entry: PoolEntry) -> float:
        """Each search that is better at equal cost halves a variant's share."""
        index = get_variant_index(entry.number)
        cost = self._dropped_costs[index] + entry.curve.cost + self._estimate_slice_cost(entry)
        halving_count = min(self._count_better_searches(entry), MAX_HALVINGS)
        halving_count -= MAX_HALVINGS * entry.curve.is_promising(self._pool[0].curve)
        return cost / VARIANTS[index].share * 2**halving_count

    def _can_run_beside_leader(self, entry: PoolEntry) -> bool:
        """A generation waits for its longest episode, so a search with longer ones runs seldom."""
        ratio = self._estimate_member_cost(entry) / self._estimate_member_cost(self._pool[0])
        return self.counters.generation % max(int((ratio - 1) / MAX_DELAY), 1) == 0

    def _fits_budget(self, entry: PoolEntry) -> bool:
        cost = self._estimate_slice_cost(entry) * self._get_charge_factor(entry)
        return bool(cost <= self._budget)

    def _get_charge_factor(self, entry: PoolEntry) -> float:
        """A run that ends after a number of steps saves nothing by a candidate's cheaper steps."""
        if not self._config.steps or self._config.target is not None:
            return 1.0
        leading, own = (x.search.fidelity.level.relative_cost for x in (self._pool[0], entry))
        return max(leading / own, 1.0)

    def _estimate_slice_cost(self, entry: PoolEntry) -> float:
        """The slice ends with the generation that follows the rung, in which it is scored."""
        generation_cost = entry.search.strategy.population * self._estimate_member_cost(entry)
        return max(self._get_rung_cost(len(entry.curve)) - entry.curve.cost, 0) + generation_cost

    def _estimate_member_cost(self, entry: PoolEntry) -> float:
        search = entry.search
        episode_cost = self._estimate_episode_cost(entry, search.horizon.get_length(search.age))
        return episode_cost * search.config.episodes_per_member

    def _add_cost(self, entry: PoolEntry, cost: float) -> None:
        super()._add_cost(entry, cost)
        if self._pool[0] not in self._running:
            increment(self._budget, -cost * self._get_charge_factor(entry))

    def _add_score(self, entry: PoolEntry, records: Records) -> None:
        curve = entry.curve
        previous_cost = self._get_rung_cost(len(curve) - 1) if len(curve) else 0
        super()._add_score(entry, records)
        if entry is self._pool[0] and self._get_width(self.counters.generation) == 1:
            cost = self._get_rung_cost(len(curve) - 1) - previous_cost
            increment(self._budget, self._compute_candidate_share() * cost)
        if curve.compute_relative_gain() < STALL_THRESHOLD:
            entry.search.anneal()
        if curve.has_stalled and VARIANTS[get_variant_index(entry.number)].relaxes_heuristics:
            self.notes += entry.search.relax_heuristics(curve.get_score(), records)

    def _compute_candidate_share(self) -> float:
        number, _, curve = self._pool[0]
        # A later leader may have such long episodes that its first generations use up the run.
        progress = min(curve.compute_relative_gain(ignores_age=number > 0) / STALL_THRESHOLD, 1)
        has_promising_candidate = any(x.curve.is_promising(curve) for x in self._pool[1:])
        return max(MAX_SHARE * (MIN_SHARE / MAX_SHARE) ** progress, has_promising_candidate)

    def _get_fidelity_threshold(self, findings: Findings) -> float:
        """Without a target, an exploit within `cheap_tolerance` would stall the exact score."""
        target = super()._get_fidelity_threshold(findings)
        return findings.previous_best_score if target is None else target


def _keeps_failing(search: Search) -> bool:
    """Return whether a search nears the number of invalid generations that would end the run."""
    return 2 * int(search.strategy.state["invalid_generations"]) >= MAX_INVALID_GENERATIONS
