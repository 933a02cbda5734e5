"""`load_sweep` and `plot_runs`, the Python counterparts of `info --summary` and `plot`."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mpi_es.analysis.curves import create_common_grid, resample_curve
from mpi_es.analysis.grouping import RunCurves, group_by_search, group_by_task
from mpi_es.analysis.plot_options import parse_plot_options
from mpi_es.analysis.run_curves import X_AXES, read_run_curves
from mpi_es.analysis.seed_table import SeedTable, create_seed_summary
from mpi_es.analysis.sweep import find_run_files, read_runs
from mpi_es.arrays import Floats
from mpi_es.config.values import convert_to_float, convert_to_list
from mpi_es.errors import UserError
from mpi_es.storage.reader import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")
RunPath = str | os.PathLike[str] | Run


class SweepCurves(NamedTuple):
    x: Floats  # (points,)
    scores: Floats  # (runs, points), in the order of `Sweep.runs`
    groups: dict[str, list[int]]  # the label of each group of replicates -> its rows of `scores`


class Sweep:
    """Several runs. Iterating over a sweep gives its `runs`."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self.runs = list(runs)

    def read_curves(self, x: str = "steps", grid: ArrayLike | None = None) -> SweepCurves:
        """Return every run's evaluation returns, interpolated linearly at the points of `grid`.

        A value is NaN before the run's first evaluation, and its reported score after its last.
        By default, `grid` is the runs' own evaluation points, subsampled if there are many.
        """
        x_axis = X_AXES[parse_plot_options({"x": x}).x]
        runs = [read_run_curves(run, x_axis) for run in self.runs]
        points = (
            create_common_grid([run.score for run in runs]) if grid is None else _parse_grid(grid)
        )
        scores = np.array([resample_curve(run.score, points) for run in runs])
        return SweepCurves(points, scores, _index_groups(runs))

    def summarize(self) -> list[dict[str, Any]]:
        """Return the rows of `info --summary --json`."""
        return SeedTable(list(map(create_seed_summary, self.runs))).create_records()

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def __repr__(self) -> str:
        return f"<Sweep of {len(self.runs)} runs>"


def load_sweep(*paths: RunPath | Iterable[RunPath]) -> Sweep:
    """Load every run at or under `paths`. An unreadable run is omitted, with a warning."""
    return Sweep(_read_readable_runs(paths, lambda run: run))


def plot_runs(*paths: RunPath | Iterable[RunPath], **options: Any) -> "Figure":
    """Return the figure of `plot`. `options` are its flags, except `--out`."""
    from mpi_es.analysis.plot import draw_figure, read_curves

    plot_options = parse_plot_options(options)
    run_curves = _read_readable_runs(paths, lambda run: read_curves(run, plot_options))
    return draw_figure(run_curves, plot_options)


def _read_readable_runs(paths: Sequence[Any], read: Callable[[Run], T]) -> list[T]:
    items = [item for path in paths for item in convert_to_list(path)]
    if not items:
        raise UserError("no run was given. Specify a run, or a directory that contains runs.")
    loaded = {item.path: item for item in items if isinstance(item, Run)}
    files = find_run_files([os.fspath(x.path if isinstance(x, Run) else x) for x in items])
    results, errors = read_runs([loaded.get(file, file) for file in files], read)
    if not results:
        raise errors[0]
    for error in errors:
        warnings.warn(f"a run is omitted: {error}", stacklevel=3)
    return results


def _parse_grid(grid: ArrayLike) -> Floats:
    points = np.array([convert_to_float(x) for x in convert_to_list(grid)])
    if np.ndim(grid) != 1 or not np.isfinite(points).all():
        raise UserError("grid must be a sequence of finite x values, such as range(0, 1000, 10).")
    return points


def _index_groups(runs: Sequence[RunCurves]) -> dict[str, list[int]]:
    indices, tasks = {id(run): index for index, run in enumerate(runs)}, group_by_task(runs)
    return {
        f"{title}: " * (len(tasks) > 1) + label: [indices[id(run)] for run in group]
        for title, task_runs in tasks
        for label, group in group_by_search(task_runs).items()
    }
