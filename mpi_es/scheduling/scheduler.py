"""The base scheduler, which runs a fixed list of searches in every generation."""

from collections.abc import Sequence

from mpi_es.arrays import State, extract_group, nest_state, restore_state
from mpi_es.distributed.executor import BatchResult
from mpi_es.evaluation.outcome import Findings
from mpi_es.problems.batch import Batch
from mpi_es.search.counters import Counters
from mpi_es.search.search import Search, SearchRecord


class Scheduler:
    """A subclass overrides `reschedule`, to restart, pause or replace searches."""

    def __init__(self, searches: Sequence[Search]) -> None:
        self.searches = list(searches)  # those that run in the next generation
        self.counters = Counters()
        self.notes: list[tuple[str, str]] = []  # (kind, text), until the trainer reports them
        self.is_flat = False  # whether no search had a fitness to learn from in the last generation

    @property
    def evaluated_search(self) -> Search:
        """The search whose distribution mean the evaluator scores."""
        return self.searches[0]

    @property
    def leading_search(self) -> Search:
        """The search whose mean the end of a launch compares with the best evaluated policy."""
        return self.evaluated_search

    @property
    def has_converged(self) -> bool:
        return all(search.strategy.converged for search in self.searches)

    @property
    def state(self) -> State:
        others = {f"searches/{index}": x.state for index, x in enumerate(self.searches) if index}
        return self.searches[0].state | nest_state(counters=self.counters.state, **others)

    def load_state(self, saved: State) -> None:
        restore_state(self.counters.state, extract_group(saved, "counters"))
        for index, search in enumerate(self.searches):
            search.load_state(extract_group(saved, f"searches/{index}") if index else saved)

    def ask(self) -> list[Batch]:
        """Return one batch of episodes for each running search."""
        return [search.ask(self.counters.generation) for search in self.searches]

    def tell(self, batches: Sequence[Batch], results: Sequence[BatchResult]) -> list[SearchRecord]:
        """Update each search. If a strategy raises, only the strategies' states have changed."""
        updates = list(zip(self.searches, batches, results, strict=True))
        records = [search.update_strategy(batch, x.records) for search, batch, x in updates]
        self.counters.add_generation(sum(int(x.records["steps"].sum()) for x in results))
        for (search, batch, result), record in zip(updates, records, strict=True):
            search.update_components(batch, result.records, result.moments, record)
        self.is_flat = all(search.is_flat for search in self.searches)
        return records

    def apply_findings(self, findings: Findings) -> None:
        """Adapt the evaluated search to what its evaluation found."""
        search = self.evaluated_search
        if findings.fidelity_samples:
            threshold = self._get_fidelity_threshold(findings)
            search.compare_fidelity(*findings.fidelity_samples, threshold)
        if search.lagrangian:
            search.lagrangian.calibrate(findings.exact_records)
        has_longer_episodes = search.horizon.extend_step_limit(findings.exact_records)
        # Longer episodes rescale the fitness, and a restart would discard a policy at the target.
        if has_longer_episodes or findings.is_at_target:
            search.stagnation.reset()

    def reschedule(self) -> None:
        """Decide what runs in the next generation. Called at the end of each one."""
        for search in self.searches:
            search.refine_if_stagnant()

    def _get_fidelity_threshold(self, findings: Findings) -> float | None:
        """Return the score above which approximate and exact physics must agree closely."""
        return self.evaluated_search.config.target
