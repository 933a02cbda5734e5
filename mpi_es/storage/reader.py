"""Read a run, whether it has ended or is still being written."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import h5py
import numpy as np

from mpi_es.arrays import Floats, State, allocate_vector, create_view
from mpi_es.errors import UserError, make_unknown_name_error
from mpi_es.storage import migrations
from mpi_es.storage.layout import SECOND_AXIS, SHARED_ATTRIBUTE
from mpi_es.storage.lock import is_locked
from mpi_es.storage.opening import find_run_file, read_run_file, read_with_raw_file, retry_if_stale

if TYPE_CHECKING:
    from mpi_es.policies.model import Factory, PolicyModel
    from mpi_es.policies.policy import Policy

JSON_ATTRIBUTES = ("config", "versions", "notes", "hosts", "metrics")
LIST_ATTRIBUTES = ("modeled_seconds",)
REQUIRED_ATTRIBUTES = {
    "config",
    "status",
    "stop_reason",
    "generations",
    "env_steps",
    "wall_seconds",
}


class Run:
    """A run file. Arrays are read on demand, and no file stays open."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = find_run_file(path)
        self.folder = self.path.parent
        self._absolute_path = self.path.absolute()  # later reads may follow a chdir
        read_run_file(self.path, self._read_metadata)

    @property
    def status(self) -> str:
        """The status: running, finished, stopped, failed, or killed if its job has vanished."""
        status, directory = self.attrs["status"], self._absolute_path.parent
        is_killed = status == "running" and not retry_if_stale(lambda: is_locked(directory))
        return "killed" if is_killed else status

    @property
    def score(self) -> float:
        """The best policy's mean return, or the objective's value at the best point."""
        return self.policy_attrs["score"]

    @property
    def metrics(self) -> dict[str, float]:
        """The best policy's mean of each metric, over the episodes of its score."""
        return {name: mean for name, (mean, _) in self.policy_attrs["metrics"].items()}

    @property
    def feasible(self) -> bool | None:
        """Whether held-out episodes meet the constraints. None without either of them."""
        is_known = self.config["constraints"] and self.policy_attrs["fresh"]
        return not self.policy_attrs["violation"] if is_known else None

    @property
    def parameters(self) -> Floats:
        """The best policy's parameters, or the objective's best point."""
        return self.array("policy/parameters")

    @property
    def tasks(self) -> list[str]:
        """The labels of the `task` axis: the environments' ids, or the objective."""
        return self.config.get("env") or [self.config["objective"]]

    def array(self, path: str) -> np.ndarray:
        """Read one array, such as "policy/returns"."""

        def read_array(file: h5py.File) -> np.ndarray:
            return self._find_object(file, path, h5py.Dataset, "array")[...]

        return read_run_file(self._absolute_path, read_array)

    def arrays(self, group: str) -> State:
        """Read every array under `group`, such as "state" or "policy", from one checkpoint."""

        def read_arrays(file: h5py.File) -> State:
            return _read_group(self._find_object(file, group, h5py.Group, "group"))

        return read_run_file(self._absolute_path, read_arrays)

    def read_policy_arrays(self) -> State:
        """Read the policy's arrays, with any shared vector read-only, as training expects."""
        return read_run_file(
            self._absolute_path, lambda file: _read_group(file["policy"], _read_shared_vector)
        )

    def map_arrays(self, *groups: str) -> list[State]:
        """Read the arrays of several groups, with each shared vector as a read-only memory map.

        The caller must hold the directory's lock. On NFS, access to the memory map of a file that
        another host has replaced raises SIGBUS.
        """

        def map_groups(file: h5py.File, raw_file: IO[bytes]) -> list[State]:
            @cache
            def map_vector(offset: int, size: int) -> np.ndarray:
                return np.asarray(np.memmap(raw_file, np.float32, "r", offset, size))

            def map_dataset(dataset: h5py.Dataset) -> np.ndarray:
                offset = dataset.id.get_offset()  # None if another program compressed it
                return map_vector(offset, len(dataset)) if offset else _read_shared_vector(dataset)

            return [_read_group(file[group], map_dataset) for group in groups]

        return read_with_raw_file(self._absolute_path, map_groups)

    def load_model(self, factory: "str | Factory | None" = None) -> "PolicyModel":
        """Load the policy's architecture. Without `factory`, a user's module has only spaces."""
        from mpi_es.policies.factory import load_model

        if "module" in self.config:
            raise UserError(
                f"{self.folder} searched a --module, so it has no policy. "
                "Use mpi_es.load_module(directory, factory)."
            )
        if "architecture" not in self.policy_attrs:
            raise UserError(
                f"{self.folder} optimized an objective, so it has no policy. "
                "Its best point is mpi_es.load_run(directory).parameters."
            )
        return load_model(self.policy_attrs["architecture"], factory)

    def policy(self, factory: "str | Factory | None" = None) -> "Policy":
        from mpi_es.policies.policy import Policy

        model, arrays = self.load_model(factory), self.read_policy_arrays()
        model.require_dim(len(arrays["parameters"]))
        return Policy(model, arrays["parameters"], arrays["mean"], arrays["scale"])

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {self.status}, score {self.score:.6g}>"

    def _read_metadata(self, file: h5py.File) -> None:
        self.attrs = migrations.upgrade_root_attributes(_read_attributes(file))
        if missing := REQUIRED_ATTRIBUTES - self.attrs.keys():
            raise KeyError(missing)
        self.config = self.attrs["config"]
        policy_attributes = _read_attributes(file["policy"])
        self.policy_attrs = migrations.upgrade_policy_attributes(policy_attributes, file)
        self.history = Table(self._absolute_path, file["history"])
        self.evaluation = Table(self._absolute_path, file["evaluation"])

    def _find_object(self, file: h5py.File, path: str, object_type: type, noun: str) -> Any:
        if path and path in file and isinstance(file[path], object_type):
            return file[path]
        error = make_unknown_name_error(noun, path, _list_objects(file, object_type))
        raise UserError(f"{self.path}: {error}")


class Table(Mapping[str, np.ndarray]):
    """Columns by name, each with the row count that it had when the run was loaded."""

    def __init__(self, path: Path, group: h5py.Group) -> None:
        self.row_count = len(group["generation"])
        self._path, self._group = path, group.name
        self._names = [x for x in migrations.list_columns(group) if x not in SECOND_AXIS.values()]

    def read(self, *names: str) -> State:
        """Read several columns from a single checkpoint."""
        if missing := set(names) - set(self._names):
            raise KeyError(f"no column {min(missing)!r}. Choose from: {', '.join(self._names)}")

        def read_columns(file: h5py.File) -> State:
            table = file[self._group]
            return {name: migrations.read_column(table, name, self.row_count) for name in names}

        return read_run_file(self._path, read_columns)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.read(name)[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def load_run(path: str | os.PathLike[str]) -> Run:
    """Load the run in a run directory or run file."""
    return Run(path)


def load_policy(path: str | os.PathLike[str], factory: "str | Factory | None" = None) -> "Policy":
    """Load a run's best policy: a callable from a raw observation to a valid action.

    A run of your own PyTorch module needs its `factory`, as a callable or as "MODULE:FACTORY".
    """
    return Run(path).policy(factory)


def _read_group(
    group: h5py.Group, read_shared: Callable[[h5py.Dataset], np.ndarray] | None = None
) -> State:
    """Read every array under `group`, using `read_shared`, if given, for shared vectors."""
    datasets = {name: group[name] for name in _list_objects(group, h5py.Dataset)}
    return {
        name: read_shared(x) if read_shared and SHARED_ATTRIBUTE in x.attrs else x[...]
        for name, x in datasets.items()
    }


def _read_shared_vector(dataset: h5py.Dataset) -> np.ndarray:
    vector = allocate_vector(len(dataset))
    dataset.read_direct(vector)
    return create_view(vector, writable=False)


def _list_objects(group: h5py.Group, object_type: type) -> list[str]:
    paths: list[str] = []
    group.visit_links(paths.append)  # unlike `visit`, gives every name of a hard-linked dataset
    return [path for path in paths if isinstance(group[path], object_type)]


def _read_attributes(group: h5py.Group) -> dict[str, Any]:
    values = {key: x.item() if isinstance(x, np.generic) else x for key, x in group.attrs.items()}
    values |= {key: values[key].tolist() for key in LIST_ATTRIBUTES if key in values}
    return values | {key: json.loads(values[key]) for key in JSON_ATTRIBUTES if key in values}
