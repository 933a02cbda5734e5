"""Where a launch's events go: into the run file first, and then to the callbacks."""

from mpi_es.callbacks.base import Record
from mpi_es.callbacks.group import CallbackGroup
from mpi_es.threads import call_with_timeout
from mpi_es.training.checkpoints import Checkpointer
from mpi_es.training.state import TrainingState

SCORE_COLUMNS = {
    *("fitness", "mean_fitness", "best_fitness", "worst_fitness", "task_fitness"),
    *("mean_return", "task_return"),
}


class RunOutput:
    """Only rank 0 has a checkpointer and callbacks. No callback's error can lose a generation."""

    def __init__(self, callbacks: CallbackGroup, checkpointer: Checkpointer | None = None) -> None:
        self.callbacks, self._checkpointer = callbacks, checkpointer

    def start(self, training: TrainingState) -> None:
        self._minimizes = training.config.minimize
        if self._checkpointer:
            self._checkpointer.start(training)
        self.callbacks.start(training)

    def emit_note(self, text: str) -> None:
        if self._checkpointer:
            self._checkpointer.add_note(text)
        self.callbacks.emit_note(text)

    def report_records(self, evaluation: Record | None, generation: Record | None) -> bool:
        """Return whether a callback requests a stop."""
        if not (checkpointer := self._checkpointer):
            return False
        if self._minimizes:
            evaluation, generation = (x and _negate_scores(x) for x in (evaluation, generation))
        if evaluation:
            checkpointer.add_evaluation(evaluation)
        if generation:
            checkpointer.add_generation(generation)
        records = (evaluation or {}, generation or {}) if self.callbacks.user_callbacks else ()
        builtin_names = list(map(set, records))
        is_stop_requested = self.callbacks.report_records(evaluation, generation)
        if records:
            checkpointer.add_user_values(*map(_remove_names, records, builtin_names))
        if generation:
            checkpointer.write_if_due()
        return is_stop_requested

    def wait_for_checkpoint(self) -> None:
        if self._checkpointer:
            self._checkpointer.wait_until_written()

    def end(self, status: str, reason: str) -> None:
        try:
            if self._checkpointer:
                self._checkpointer.end(status, reason)
        finally:
            self.callbacks.end(status, reason)

    def end_with_timeout(self, status: str, reason: str, timeout: float) -> None:
        """For a forced exit. Only the checkpoint may take longer than `timeout` seconds."""
        if self._checkpointer:
            self._checkpointer.end(status, reason)
            call_with_timeout(timeout, self.callbacks.end, status, reason)


def _remove_names(record: Record, names: set[str]) -> Record:
    return {name: value for name, value in record.items() if name not in names}


def _negate_scores(record: Record) -> Record:
    return {name: -x if name in SCORE_COLUMNS else x for name, x in record.items()}
