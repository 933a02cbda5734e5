"""Check every run of a grid before any trains, and compare it with what its directory holds."""

import itertools
import json
import os
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from mpi_es.config import parsing
from mpi_es.config.schema import MUTABLE_ON_RESUME_SETTINGS, Config
from mpi_es.distributed.communicator import Communicator
from mpi_es.distributed.groups import count_groups_on_node
from mpi_es.errors import UserError
from mpi_es.planning.calibration import MEASURED_SETTINGS
from mpi_es.planning.memory import require_shared_state_memory
from mpi_es.planning.planner import resolve_setup
from mpi_es.planning.resumption import RUN_CRITERIA
from mpi_es.planning.warm_start import create_origin
from mpi_es.storage import FILE_NAME
from mpi_es.storage.reader import Run
from mpi_es.sweep.grid import SWEEP_SETTINGS, Axis, create_flags, format_run_name, parse_grid
from mpi_es.training.run_directory import has_failed_at_start

LAUNCH_SETTINGS = (
    frozenset(MUTABLE_ON_RESUME_SETTINGS) - RUN_CRITERIA
)  # these settings may differ between launches


class SweepRequest(NamedTuple):
    axes: list[Axis]
    shared_overrides: parsing.Overrides
    directory: Path
    time_limit: float | None
    quiet: bool


class CheckedSettings(NamedTuple):
    overrides: parsing.Overrides  # these resolve to `config` in any launch
    config: Config
    measured: set[str]


class PlannedRun(NamedTuple):
    directory: Path
    overrides: parsing.Overrides
    config: dict[str, Any]  # as its run file stores it
    episode_count: int  # per generation
    measured: set[str]  # settings that `auto` measured, which vary if the task ignores its seed


def parse_request(
    grid: Sequence[str], source: parsing.Source, flags: Mapping[str, Any]
) -> SweepRequest:
    axes = parse_grid(grid, flags)
    overrides = parsing.merge_sources(source, flags)
    directory, time_limit, quiet = (overrides.pop(name, None) for name in SWEEP_SETTINGS)
    if directory is None:
        raise UserError("sweep needs --out DIR, the directory that holds its runs.")
    return SweepRequest(axes, overrides, Path(directory), time_limit, bool(quiet))


def plan_runs(request: SweepRequest, communicator: Communicator) -> list[PlannedRun]:
    """Return the runs by seed, so a partial sweep covers all settings. All MPI ranks call this."""
    axes = [axis for axis in request.axes if axis.key != "seed"]
    seeds = [
        parsing.parse({"seed": word}) for axis in request.axes[len(axes) :] for word in axis.words
    ]
    combinations = list(itertools.product(*(axis.words for axis in axes)))
    run_count = len(combinations) * max(len(seeds), 1)
    runs_on_node = count_groups_on_node(communicator, run_count)

    @cache
    def check_combination(index: int) -> CheckedSettings | UserError:
        words = combinations[index]
        try:
            overrides = parsing.merge_sources(request.shared_overrides, create_flags(axes, words))
            return _check_settings(overrides, len(communicator.node_ranks), runs_on_node)
        except UserError as error:
            label = " ".join(f"{axis.key}={word}" for axis, word in zip(axes, words, strict=True))
            return UserError(f"with {label}: {error}") if label else error

    def check_local_combinations() -> Iterator[tuple[int, Any]]:
        for index in range(communicator.rank, len(combinations), communicator.size):
            yield index, check_combination(index)
            if isinstance(check_combination(index), UserError):
                return

    # One rank of each node fills the compilation cache.
    communicator.run_on_node_roots_first(lambda: communicator.node_rank or check_combination(0))
    results_by_rank = communicator.allgather_objects(list(check_local_combinations()))
    results = [result for _, result in sorted(itertools.chain(*results_by_rank))]
    for result in results:
        if isinstance(result, UserError):
            raise result
    runs: dict[str, PlannedRun] = {}
    for seed, (overrides, config, measured) in itertools.product(seeds or [{}], results):
        values = config.to_dict() | seed
        if (name := format_run_name(request.axes, values)) in runs:
            raise UserError(f"--grid has the run {name} twice. Remove the repeated value.")
        episode_count = config.population * config.episodes_per_member
        directory = request.directory / name
        runs[name] = PlannedRun(directory, overrides | seed, values, episode_count, measured)
    return list(runs.values())


def read_saved_status(run: PlannedRun) -> str | None:
    """Return the saved run's status, or None without one. Raise if its settings differ."""
    path = run.directory / FILE_NAME
    if not os.path.lexists(path) or has_failed_at_start(path):
        return None
    saved, expected = Run(path), json.loads(json.dumps(run.config))
    for name in sorted((saved.config.keys() | expected.keys()) - LAUNCH_SETTINGS - {"out"}):
        values = saved.config.get(name), expected.get(name)
        if name in run.measured and all(values):
            continue
        if len({json.dumps(value, sort_keys=True) for value in values}) > 1:
            actual, requested = ("unset" if x is None else reprlib.repr(x) for x in values)
            raise UserError(
                f"{run.directory} holds a run whose {name} is {actual}, not {requested}. "
                "Restore that setting, or choose another --out."
            )
    return saved.status


def _check_settings(
    overrides: parsing.Overrides, ranks_on_node: int, runs_on_node: int
) -> CheckedSettings:
    setup = resolve_setup(overrides)
    with closing(setup.problem):
        if setup.config.perturbation_rank:
            require_shared_state_memory(setup.config, setup.problem, ranks_on_node, runs_on_node)
        setup.require_resources(ranks_on_node)
        create_origin(setup.config, setup.problem)
        config = setup.prepare().config
    # A default population would grow with the rank count of the run's group.
    values = config.to_dict()
    overrides = overrides | {name: values[name] for name in ("population", *setup.calibrated)}
    return CheckedSettings(overrides, config, MEASURED_SETTINGS.intersection(setup.calibrated))
