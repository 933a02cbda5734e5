"""Runs start-up trial episodes under `--on-error` and `--episode-timeout`, as in training."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from numba.core.errors import NumbaError

from mpi_es.arrays import Floats
from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.problems.backends.base import Episodes
from mpi_es.problems.batch import Task
from mpi_es.problems.environment import Environment
from mpi_es.tasks.compiled import UnsupportedTaskError

MAX_ATTEMPTS = 8  # of a check that raises, under `--on-error skip`
TIMEOUT_MARGIN_SECONDS = 10.0  # the first episode also compiles the policy's kernels
STARTUP_ERROR_NOTE = "Raised at start-up. --on-error skip tolerates such errors."
Result = TypeVar("Result")


class TrialRunner:
    def __init__(self, environment: Environment, config: Config) -> None:
        self.environment, self._config = environment, config

    def run_check(self, check: Callable[[int], Result]) -> Result | None:
        """`check(seed)`. Under `--on-error skip`, retries with other seeds; None if all raise."""
        for seed in range(MAX_ATTEMPTS):
            try:
                return check(seed)
            except (UserError, UnsupportedTaskError, NumbaError):
                raise
            except (Exception, SystemExit) as error:
                self.environment.discard_instance(Task(0))
                if self._config.on_error != "skip":
                    error.add_note(STARTUP_ERROR_NOTE)
                    raise
        return None

    def run_episodes(self, task: Task, episodes: Episodes) -> Floats:
        with self.limit_time(len(episodes.seeds)):
            return self.environment.run_episodes(task, episodes, lambda: None)

    def limit_time(self, episode_count: int) -> AbstractContextManager[None]:
        # Only Python code can block, and compiling a task may take any time.
        timeout = None if self.environment.is_compiled else self._config.episode_timeout
        return raise_after(timeout and timeout * episode_count + TIMEOUT_MARGIN_SECONDS)


@contextmanager
def raise_after(seconds: float | None) -> Iterator[None]:
    """The executor's watchdog, which enforces the timeout in training, does not cover trials."""
    if not seconds or threading.current_thread() is not threading.main_thread():
        yield
        return

    def raise_timeout(*_: Any) -> None:
        raise TimeoutError(f"a trial episode exceeded --episode-timeout, and took {seconds:g} s")

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    previous_timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *previous_timer)
        signal.signal(signal.SIGALRM, previous_handler)
