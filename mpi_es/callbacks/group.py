"""Delivers a launch's events to its callbacks, and holds their checkpointed state."""

import inspect
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from mpi_es.arrays import State, extract_group
from mpi_es.callbacks.base import Callback, Record, Training
from mpi_es.errors import UserError
from mpi_es.references import create_reference, load_object


class CallbackGroup:
    def __init__(
        self, displays: Sequence[Callback] = (), user_callbacks: Sequence[Callback] = ()
    ) -> None:
        self._callbacks, self.user_callbacks = [*displays, *user_callbacks], user_callbacks
        self._started: list[Callback] = []
        self.state = _copy_states(user_callbacks)  # as of the last completed generation

    def load_state(self, saved: State) -> None:
        for index, callback in enumerate(self.user_callbacks):
            if arrays := extract_group(saved, f"callbacks/{index}"):
                restored = {name: x if x.ndim else x.item() for name, x in arrays.items()}
                callback.state = {**callback.state, **restored}
        self.state = _copy_states(self.user_callbacks)

    def start(self, training: Training) -> None:
        for callback in self._callbacks:
            callback.on_start(training)
            self._started.append(callback)

    def emit_note(self, text: str) -> None:
        for callback in self._callbacks:
            callback.on_note(text)

    def report_records(self, evaluation: Record | None, generation: Record | None) -> bool:
        """Return whether a callback requests a stop."""
        is_stop_requested = False
        for callback in self._callbacks:
            if evaluation and callback.on_evaluation(evaluation):
                is_stop_requested = True
            if generation and callback.on_generation(generation):
                is_stop_requested = True
        if generation and self.user_callbacks:
            self.state = _copy_states(self.user_callbacks)
        return is_stop_requested

    def end(self, status: str, reason: str) -> None:
        """Reaches each started callback once, even if one of them raises."""
        started, self._started = self._started, []
        with ExitStack() as stack:
            for callback in reversed(started):
                stack.callback(callback.on_end, status, reason)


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
