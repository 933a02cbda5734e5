"""Rank 0's run directory: created or reopened, and locked for the launch."""

import math
import os
import re
from contextlib import ExitStack, chdir, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mpi_es.arrays import State
from mpi_es.config.schema import Config
from mpi_es.errors import UserError
from mpi_es.planning.resolver import OBJECTIVE_DEFAULTS
from mpi_es.scores import Estimate, EvaluatedPolicy, MetricEstimate
from mpi_es.storage.directory import refresh_directories
from mpi_es.storage.migrations import upgrade_resumed_config, upgrade_state
from mpi_es.storage.names import rename_from_disk
from mpi_es.storage.opening import find_run_file
from mpi_es.storage.reader import Run
from mpi_es.storage.writer import CheckpointWriter, create_unique_directory


class SavedRun(NamedTuple):
    attributes: dict[str, Any]
    state: State
    policy: EvaluatedPolicy
    architecture: str | None  # of the policy model; None for an objective

    def release_arrays(self) -> None:
        """So that a shared vector is freed as soon as the training has replaced it."""
        self.state.clear()
        self.policy.arrays.clear()


class RunDirectory:
    writer: CheckpointWriter

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup, self._working_directory = cleanup, Path.cwd()  # user code may change it

    def create(self, config: Config) -> None:
        task = "_".join([config.objective] if config.objective else config.env)
        name = re.sub(r"[^\w.-]+", "_", f"{task[:100]}-{config.algo}-seed{config.seed}")
        self._path = Path(config.out or Path("runs", name))
        with chdir(self._working_directory):
            for path in reversed((self._path, *self._path.parents)):
                if not os.path.lexists(path):
                    self._cleanup.callback(_remove_if_empty, path.absolute())
            if not config.out:
                self._path = create_unique_directory(self._path)
                self._cleanup.callback(_remove_if_empty, self._path.absolute())
            self.writer = self._cleanup.enter_context(closing(CheckpointWriter(self._path)))
        if self.writer.path.exists():
            if not has_failed_at_start(self.writer.path):
                raise UserError(
                    f"{self._path} already holds a run. Resume it, or choose another --out."
                )
            self.writer.discard_run()

    def reopen(self, path: str | os.PathLike[str]) -> SavedRun:
        self._path = Path(path).expanduser()
        refresh_directories(self._path)  # in a sweep, another host may have just created the run
        file = find_run_file(path)
        self.writer = self._cleanup.enter_context(closing(CheckpointWriter(file.parent, file.name)))
        run = Run(file)
        upgrade_resumed_config(run.attrs, OBJECTIVE_DEFAULTS)
        state, policy = run.map_arrays("state", "policy")
        architecture = run.policy_attrs.get("architecture")
        initial_score = next(iter(run.evaluation["mean_return"]), math.nan)
        state = upgrade_state(rename_from_disk(state), run.attrs, initial_score)
        return SavedRun(run.attrs, state, _create_policy(run, policy), architecture)

    def get_path(self) -> Path:
        """The path as the user gave it, unless the directory has been renamed."""
        with suppress(OSError):
            path = self._working_directory / self._path
            if path.samefile(self.writer.directory) or path.samefile(self.writer.path):
                return self._path
        return self.writer.path

    def load_run(self) -> Run:
        with chdir(self._working_directory):
            return Run(self.get_path())


def has_failed_at_start(path: Path) -> bool:
    """Return whether the run failed before completing a generation."""
    with suppress(UserError):
        attributes = Run(path).attrs
        return attributes["generations"] == 0 and attributes["status"] in ("failed", "running")
    return False


def _create_policy(run: Run, arrays: State) -> EvaluatedPolicy:
    attributes, returns = run.policy_attrs, arrays.pop("returns")
    is_held_out = bool(attributes["fresh"])
    count = attributes["episodes"] or 1
    estimate = Estimate(run.score, count * attributes["standard_error"] ** 2, count)
    held_out_returns = returns if is_held_out else None
    return EvaluatedPolicy(
        arrays,
        attributes["generation"],
        estimate,
        held_out_returns,
        truncated_count=attributes["truncated"],
        early_end_fraction=attributes["ended_early"],
        metrics={name: MetricEstimate(*x) for name, x in attributes["metrics"].items()},
        violation=attributes["violation"],
    )


def _remove_if_empty(directory: Path) -> None:
    """Undoes the creation of a directory if the launch failed before its first checkpoint."""
    with suppress(OSError):
        directory.rmdir()
