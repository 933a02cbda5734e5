"""Notes on what the user should know of a search: above all, that it is not improving."""

from collections.abc import Callable, Sequence

import numpy as np

from mpi_es.callbacks.base import Record
from mpi_es.formats import format_duration, format_plural, format_score
from mpi_es.problems.records import Records, Status
from mpi_es.scheduling.scheduler import Scheduler
from mpi_es.search.search import Search

# Consecutive generations of equal fitnesses: during a launch, and at its end if all were so.
FLAT_GENERATIONS, MIN_FLAT_GENERATIONS = 100, 10
MODULE_FLAT_GENERATIONS = 5, 2  # the same for --module, whose generations are expensive


class Diagnostics:
    def __init__(self, scheduler: Scheduler, sign: int, note: Callable[[str], None]) -> None:
        self._scheduler, self._sign, self._note = scheduler, sign, note
        self._reported: set[str] = set()
        self._failed_count = self._timed_out_count = 0  # in this launch
        self._generation_count = self._flat_count = 0
        self._has_module = bool(scheduler.evaluated_search.config.module)
        self._flat_limit, self._final_flat_limit = (
            MODULE_FLAT_GENERATIONS
            if self._has_module
            else (FLAT_GENERATIONS, MIN_FLAT_GENERATIONS)
        )

    def check_resume(self, termination_reason: str | None) -> None:
        if self._scheduler.has_converged:
            self._note("this run has converged. To search further, use --warm-start")
        elif termination_reason:
            self._note(
                "this run has met its termination criterion. Specify a later one to extend it"
            )

    def report_no_generation(self, time_limit: float | None) -> None:
        """`time_limit` is None if a sweep's limit ended the launch."""
        if time_limit:
            self._note(
                f"no generation fits in --time-limit {format_duration(time_limit)}, which includes "
                "start-up, so this launch made no progress. Resume with a longer --time-limit or "
                "more ranks, or start a run with a smaller --population or a --horizon"
            )

    def count_statuses(self, batch_records: Sequence[Records]) -> Record:
        """The history columns for a generation's episode records."""
        statuses = np.concatenate([x["status"].ravel() for x in batch_records]).astype(np.intp)
        self._counts = counts = np.bincount(statuses, minlength=len(Status)).tolist()
        self._failed_count += counts[Status.FAILED]
        self._timed_out_count += counts[Status.TIMED_OUT]
        return {"failed": counts[Status.FAILED], "timed_out": counts[Status.TIMED_OUT]}

    def check_generation(self, search: Search, record: Record, is_noisy_objective: bool) -> None:
        """`search` is the one that `record` describes."""
        self._record = record
        self._generation_count += 1
        self._flat_count = self._flat_count + 1 if self._scheduler.is_flat else 0
        if self._flat_count == self._flat_limit:
            self._report_flat_fitness()
        if 2 * self._counts[Status.DIVERGED] > sum(self._counts):
            self._report(
                "diverged",
                f"the simulation diverged in {self._counts[Status.DIVERGED]:,} of "
                f"{sum(self._counts):,} episodes, which ends them early. Try a shorter time step, "
                "weaker actuators, a lower --sigma or --physics exact",
            )
        if record["invalid"] and not record["failed"] + record["timed_out"]:
            text = "some members had a NaN or infinite fitness and ranked last"
            self._report("invalid", f"{text}; history/invalid counts them")
        if record["drifted"]:
            text = "the ranks' states differed, as mixed CPU types can cause, and were synchronized"
            self._report("drifted", f"{text}; history/drifted counts this")
        if is_noisy_objective:
            self._report("noisy", "the objective is noisy, so scores are means of repeated calls")
        if search.restart_count > record["restarts"]:
            self._report(
                "restart", "the search stagnated and restarts; history/restarts counts this"
            )
        elif (level := search.fidelity.level).key != record["cheap_substeps"]:
            text = "the approximate physics disagreed with the exact one, or the search stagnated"
            self._report(level.description, f"{text}: continuing with {level.description}")
        while self._scheduler.notes:
            self._report(*self._scheduler.notes.pop(0))

    def check_launch(self) -> None:
        if self._flat_count == self._generation_count >= self._final_flat_limit:
            self._report_flat_fitness()
        failed, timed_out = self._failed_count, self._timed_out_count
        if failed or timed_out:
            self._note(
                f"{format_plural(failed, 'episode')} raised and {timed_out:,} timed out in this "
                "launch, and ranked last; see history/failed and history/timed_out"
            )

    def _report_flat_fitness(self) -> None:
        best, worst = self._record["best_fitness"], self._record["worst_fitness"]
        fitness = format_score(self._sign * best) if best == worst else "the fitness of its seed"
        remedy = "give the problem a reward that small changes affect"
        if self._has_module:
            remedy = "give the function partial credit, or more or easier inputs"
        self._report(
            "flat",
            f"fitness has been flat for {self._flat_count} generations: every member has "
            f"{fitness}. Unless that is the optimum, raise --sigma, or {remedy}",
        )

    def _report(self, kind: str, text: str) -> None:
        if kind not in self._reported:
            self._reported.add(kind)
            self._note(f"generation {self._record['generation']}: {text}")
