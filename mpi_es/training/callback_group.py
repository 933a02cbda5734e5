"""Delivers events to rank 0's callbacks, with scores in the user's sign."""

import inspect
import threading
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from mpi_es.arrays import State, extract_group
from mpi_es.callbacks.base import Callback, Record, Training
from mpi_es.callbacks.checkpoint import CheckpointCallback
from mpi_es.errors import UserError
from mpi_es.references import create_reference, load_object

SCORE_COLUMNS = {
    *("fitness", "mean_fitness", "best_fitness", "worst_fitness", "task_fitness"),
    *("mean_return", "task_return"),
}


class CallbackGroup:
    """The checkpoint callback gets each event first, so that no other can lose a generation."""

    def __init__(
        self,
        checkpoint: CheckpointCallback | None = None,
        displays: Sequence[Callback] = (),
        user_callbacks: Sequence[Callback] = (),
        sign: int = 1,
    ) -> None:
        self._checkpoint, self._user_callbacks, self._sign = checkpoint, user_callbacks, sign
        self._builtin_callbacks = [checkpoint, *displays] if checkpoint else []
        self._callbacks = [*self._builtin_callbacks, *user_callbacks]
        self._started: list[Callback] = []
        self.has_user_callbacks = bool(user_callbacks)
        self.state = _copy_states(user_callbacks)  # as of the last completed generation

    def load_state(self, saved: State) -> None:
        for index, callback in enumerate(self._user_callbacks):
            if arrays := extract_group(saved, f"callbacks/{index}"):
                restored = {name: x if x.ndim else x.item() for name, x in arrays.items()}
                callback.state = {**callback.state, **restored}
        self.state = _copy_states(self._user_callbacks)

    def start(self, training: Training) -> None:
        for callback in self._callbacks:
            callback.on_start(training)
            self._started.append(callback)

    def emit_note(self, text: str) -> None:
        for callback in self._callbacks:
            callback.on_note(text)

    def report_records(self, evaluation: Record | None, generation: Record | None) -> bool:
        """Returns whether a callback requests a stop."""
        if self._sign < 0:
            evaluation, generation = (x and _negate_scores(x) for x in (evaluation, generation))
        is_stop_requested = _deliver_records(self._builtin_callbacks, evaluation, generation)
        if self._checkpoint and self._user_callbacks:
            records = evaluation or {}, generation or {}
            builtin_names = list(map(set, records))
            is_stop_requested |= _deliver_records(self._user_callbacks, evaluation, generation)
            self._checkpoint.add_user_values(*map(_remove_names, records, builtin_names))
        if generation and self._checkpoint:
            if self._user_callbacks:
                self.state = _copy_states(self._user_callbacks)
            self._checkpoint.write_if_due()
        return is_stop_requested

    def wait_for_checkpoint(self) -> None:
        if self._checkpoint:
            self._checkpoint.wait_until_written()

    def end(self, status: str, reason: str) -> None:
        """Reaches each started callback once, even if one of them raises."""
        started, self._started = self._started, []
        with ExitStack() as stack:
            for callback in reversed(started):
                stack.callback(callback.on_end, status, reason)

    def end_with_timeout(self, status: str, reason: str, timeout: float) -> None:
        """For a forced exit. Only the checkpoint may take longer than `timeout` seconds."""
        if self._checkpoint and self._started:
            self._checkpoint.on_end(status, reason)
            thread = threading.Thread(target=self.end, args=(status, reason), daemon=True)
            thread.start()
            thread.join(timeout)


def get_callback_names(callbacks: Sequence[Callback]) -> list[str]:
    """Also validates the callbacks."""
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise UserError(f"callbacks takes instances of mpi_es.Callback, not {callback!r}.")
    _copy_states(callbacks)
    return [create_reference(type(callback)) for callback in callbacks]


def _copy_states(callbacks: Sequence[Callback]) -> State:
    state: State = {}
    for index, callback in enumerate(callbacks):
        for name, value in callback.state.items():
            state[f"callbacks/{index}/{name}"] = array = np.array(value)
            if array.dtype.kind not in "biuf" or isinstance(value, Sequence):
                raise UserError(
                    f"{type(callback).__name__}.state[{name!r}] is {value!r}. "
                    "A callback's state holds only numbers and NumPy arrays of numbers."
                )
    return state


def create_callbacks(names: Sequence[str]) -> list[Callback]:
    """A resumed run's callbacks. Only classes with no constructor arguments can be recreated."""
    classes = [load_object(name, "callbacks") for name in names]
    for name, cls in zip(names, classes, strict=True):
        if (
            not (inspect.isclass(cls) and issubclass(cls, Callback))
            or inspect.signature(cls).parameters
        ):
            raise UserError(
                f"the run's callback {name} cannot be recreated without its arguments. Pass it "
                "again, as in mpi_es.resume(RUN, callbacks=[...]), or pass callbacks=[]."
            )
    return [cls() for cls in classes]


def _deliver_records(
    callbacks: Sequence[Callback], evaluation: Record | None, generation: Record | None
) -> bool:
    """Return whether a callback requests a stop."""
    is_stop_requested = False
    for callback in callbacks:
        if evaluation and callback.on_evaluation(evaluation):
            is_stop_requested = True
        if generation and callback.on_generation(generation):
            is_stop_requested = True
    return is_stop_requested


def _remove_names(record: Record, names: set[str]) -> Record:
    return {name: value for name, value in record.items() if name not in names}


def _negate_scores(record: Record) -> Record:
    return {name: -x if name in SCORE_COLUMNS else x for name, x in record.items()}
