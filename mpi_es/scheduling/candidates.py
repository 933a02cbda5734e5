"""The scheduler of `auto`, which alternates between the leading search and new candidates.

A plain restart discards a stagnant search, although it may only be improving slowly. Here it is
paused instead, and continues unless the candidate search has overtaken it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from mpi_es.arrays import Floats, State, extract_group, increment, nest_state, restore_state
from mpi_es.distributed.executor import BatchResult
from mpi_es.evaluation.outcome import Findings
from mpi_es.problems.batch import Batch
from mpi_es.scheduling.scheduler import Scheduler
from mpi_es.scores import EvaluatedPolicy
from mpi_es.search.search import Search, SearchRecord


class CandidateScheduler(Scheduler):
    """Even time slices belong to the leading search, and each odd one to a new candidate."""

    restart_description = "alternates with new ones, of which the best continues"

    def __init__(
        self, create_search: Callable[[], Search], create_mean: Callable[[int], Floats]
    ) -> None:
        """The searches share one adaptive horizon. `create_mean(i)` is where search i starts."""
        super().__init__([create_search()])
        self.evaluated_search.restart(0, create_mean(0))
        self._create_search, self._create_mean = create_search, create_mean
        self._paused_search: Search | None = None  # the leading search, while a candidate runs
        self._slice_index, self._stagnant_count = np.zeros((), np.int64), np.zeros((), np.int64)
        self._slice_state = {
            "counters/turn": self._slice_index,
            "counters/turn_stagnation": self._stagnant_count,
        }

    @property
    def is_candidate_running(self) -> bool:
        return bool(self._slice_index % 2)

    @property
    def state(self) -> State:
        state = super().state | self._slice_state
        if search := self._paused_search:
            state |= nest_state(incumbent=search.state | {"decoded_mean": search.strategy.mean})
        return state

    def load_state(self, saved: State) -> None:
        super().load_state(saved)
        restore_state(self._slice_state, saved)
        if self.is_candidate_running:
            self._paused_search = self._create_search()
            self._paused_search.load_state(extract_group(saved, "incumbent"))

    def get_final_policy(self) -> EvaluatedPolicy:
        return self._get_leading_search().get_mean_policy(self.counters.generation)

    def tell(self, batches: Sequence[Batch], results: Sequence[BatchResult]) -> list[SearchRecord]:
        records, search = super().tell(batches, results), self.evaluated_search
        if search.horizon.adapt(results[0].records, search.is_flat, not self.is_candidate_running):
            search.stagnation.reset()
        return records

    def reschedule(self, best_score: float) -> None:
        super().reschedule(best_score)
        search = self.evaluated_search
        stagnant_count = min(int(self._stagnant_count) + 1, search.stagnation.stagnant_generations)
        self._stagnant_count[()] = stagnant_count
        # The leading search's slices lengthen, since each further candidate is less likely to win.
        factor = 1 if self.is_candidate_running else max(int(self._slice_index) // 2, 1)
        if not 0 < factor * search.config.restart_after <= stagnant_count:
            return
        if self.is_candidate_running:
            self.searches, self._paused_search = [self._get_leading_search()], None
            search.horizon.grow_after_stagnation(best_score)
        else:
            index = int(self._slice_index) // 2 + 1
            self.searches, self._paused_search = [self._create_search()], search
            self.evaluated_search.restart(index, self._create_mean(index))
        increment(self._slice_index, 1)
        self._stagnant_count[()] = 0

    def _get_leading_search(self) -> Search:
        running, paused = self.evaluated_search, self._paused_search
        if not paused:
            return running
        is_overtaken = running.stagnation.smoothed_fitness > paused.stagnation.smoothed_fitness
        return running if is_overtaken else paused

    def _get_fidelity_threshold(self, findings: Findings) -> float:
        """Without a target, an exploit within `cheap_tolerance` would stall the exact score."""
        target = super()._get_fidelity_threshold(findings)
        return findings.previous_best_score if target is None else target
