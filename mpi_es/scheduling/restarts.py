"""The scheduler that restarts a search once it has stagnated or converged."""

from mpi_es.scheduling.scheduler import Scheduler


class RestartScheduler(Scheduler):
    """It never restarts a search whose `restart_after` is 0."""

    def reschedule(self, best_score: float) -> None:
        super().reschedule(best_score)
        for search in self.searches:
            limit, stagnation = search.config.restart_after, search.stagnation
            if limit and (stagnation.stagnant_generations >= limit or search.strategy.converged):
                search.restart()
