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
from mpi_es.scheduling.halving import Entry, HalvingScheduler
from mpi_es.scheduling.portfolio import VARIANTS, get_variant_index
from mpi_es.scheduling.score_curve import MIN_RELATIVE_GAIN
from mpi_es.search.search import Search

# The candidates' cost per unit of the leading search's, while that improves and at no gain.
MIN_SHARE, MAX_SHARE = 0.25, 3.0
MIN_TRIAL_FRACTION = 0.5  # of the cost of its variant's earlier searches, which a candidate gets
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
        self._own_state |= {
            "search_counts": self._search_counts,
            "dropped_costs": self._dropped_costs,
            "candidate_budget": self._budget,
        }

    def _select_searches(self) -> None:
        generation = self.counters.generation
        if not self._scored and self._get_width(generation - 1) == 1:
            return
        previous_leader, width = self._pool[0], self._get_width(generation)
        self._choose_leader()
        if (leader := self._pool[0]) is not previous_leader:
            self._budget[()] = 0  # the previous leader's stall does not count against this one
            description = VARIANTS[get_variant_index(leader.number)].description
            text = f"search {leader.number} now has the best true score, with {description}"
            self.notes.append((description, text))
        self._replace_candidates(max(width - 1, len(VARIANTS) * bool(self._config.restart_after)))
        candidates = sorted(self._pool[1:], key=self._compute_weighted_cost)
        if width > 1:
            self._set_running([leader, *filter(self._can_run_beside_leader, candidates)][:width])
        elif candidates and self._estimate_slice_cost(candidates[0]) <= self._budget:
            self._set_running(candidates[:1])
        else:
            self._set_running([leader])

    def _takes_lead(self, entry: Entry) -> bool:
        """A young search cannot displace an improving one, as easy gains often lead nowhere."""
        curve = self._pool[0].curve
        is_mature = 2 * entry.curve.cost >= curve.cost or curve.has_stalled
        return is_mature and entry.curve.has_learned(curve) and super()._takes_lead(entry)

    def _replace_candidates(self, count: int) -> None:
        """Keep the best `count` that are not exhausted, and add some of the rarest variants."""
        kept = [x for x in self._sort_candidates() if not self._is_exhausted(x)][:count]
        for entry in self._pool[1:]:
            if entry not in kept:
                self._dropped_costs[get_variant_index(entry.number)] += entry.curve.cost
        while len(kept) < count:
            variants = [get_variant_index(entry.number) for entry in kept]
            index = min((*range(1, len(VARIANTS)), 0), key=variants.count)
            kept.append(self._create_entry(index + len(VARIANTS) * int(self._search_counts[index])))
            self._search_counts[index] += 1
        self._pool[1:] = kept

    def _is_exhausted(self, entry: Entry) -> bool:
        """Return whether a candidate has had its trial, and is unlikely to take the lead."""
        dropped_cost = self._dropped_costs[get_variant_index(entry.number)]
        return bool(
            self._config.restart_after
            and entry.curve.cost >= MIN_TRIAL_FRACTION * dropped_cost
            and entry.curve.has_stalled
            and not entry.curve.is_promising(self._pool[0].curve)
        )

    def _compute_weighted_cost(self, entry: Entry) -> float:
        """Each search that is better at equal cost halves a variant's share."""
        index = get_variant_index(entry.number)
        cost = self._dropped_costs[index] + entry.curve.cost + self._estimate_slice_cost(entry)
        halving_count = min(self._count_better_searches(entry), MAX_HALVINGS)
        halving_count -= MAX_HALVINGS * entry.curve.is_promising(self._pool[0].curve)
        return cost / VARIANTS[index].share * 2**halving_count

    def _can_run_beside_leader(self, entry: Entry) -> bool:
        """A generation waits for its longest episode, so a search with longer ones runs seldom."""
        ratio = self._estimate_member_cost(entry) / self._estimate_member_cost(self._pool[0])
        return self.counters.generation % max(int((ratio - 1) / MAX_DELAY), 1) == 0

    def _estimate_slice_cost(self, entry: Entry) -> float:
        """The slice ends with the generation that follows the rung, in which it is scored."""
        generation_cost = entry.search.strategy.population * self._estimate_member_cost(entry)
        return max(self._get_rung_cost(len(entry.curve)) - entry.curve.cost, 0) + generation_cost

    def _estimate_member_cost(self, entry: Entry) -> float:
        search = entry.search
        episode_cost = self._estimate_episode_cost(entry, search.horizon.get_length(search.age))
        return episode_cost * search.config.episodes_per_member

    def _add_cost(self, entry: Entry, cost: float) -> None:
        super()._add_cost(entry, cost)
        if self._pool[0] not in self._running:
            increment(self._budget, -cost)

    def _add_score(self, entry: Entry, records: Records) -> None:
        curve = entry.curve
        previous_cost = self._get_rung_cost(len(curve) - 1) if len(curve) else 0
        super()._add_score(entry, records)
        if entry is self._pool[0] and self._get_width(self.counters.generation) == 1:
            cost = self._get_rung_cost(len(curve) - 1) - previous_cost
            increment(self._budget, self._compute_candidate_share() * cost)
        if curve.has_stalled:
            self.notes += entry.search.relax_heuristics(curve.get_score(), curve.episode_length)

    def _compute_candidate_share(self) -> float:
        curve = self._pool[0].curve
        progress = min(curve.compute_relative_gain() / MIN_RELATIVE_GAIN, 1)
        has_promising_candidate = any(x.curve.is_promising(curve) for x in self._pool[1:])
        return max(MAX_SHARE * (MIN_SHARE / MAX_SHARE) ** progress, has_promising_candidate)

    def _get_fidelity_threshold(self, findings: Findings) -> float:
        """Without a target, an exploit within `cheap_tolerance` would stall the exact score."""
        target = super()._get_fidelity_threshold(findings)
        return findings.previous_best_score if target is None else target
