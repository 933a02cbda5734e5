"""The scheduler that restarts a search once it has stagnated or converged."""

from collections.abc import Sequence

from mpi_es.scheduling.scheduler import Scheduler
from mpi_es.search.search import Search


class RestartScheduler(Scheduler):
    def reschedule(self) -> None:
        super().reschedule()
        restart_stagnant_searches(self.searches)


def restart_stagnant_searches(searches: Sequence[Search]) -> None:
    """A search whose `restart_after` is 0 never restarts."""
    for search in searches:
        limit, stagnation = search.config.restart_after, search.stagnation
        if limit and (stagnation.stagnant_generations >= limit or search.strategy.converged):
            search.restart()
