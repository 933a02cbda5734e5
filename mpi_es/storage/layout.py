"""How a checkpoint maps to HDF5 objects. Missing objects are created, which upgrades old files."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

from mpi_es.arrays import State, extract_group, is_shared, split_range
from mpi_es.storage import FORMAT_VERSION

COPIED_ROW_COUNT = 2**10
SHARED_ATTRIBUTE = "shared"  # marks the dataset of a shared vector
SECOND_AXIS = {"fitness": "member", "task_fitness": "task", "task_return": "task"}

# These are the defaults of h5py's high-level API.
_DATASET_OPTIONS, _LINK_OPTIONS = h5p.create(h5p.DATASET_CREATE), h5p.create(h5p.LINK_CREATE)
_DATASET_OPTIONS.set_obj_track_times(False)
_LINK_OPTIONS.set_create_intermediate_group(True)


class Rows(NamedTuple):
    """Replaces a table's rows from `start_index` on."""

    start_index: int
    columns: State


class Checkpoint(NamedTuple):
    attributes: dict[str, dict[str, Any]]  # group path -> its attributes
    arrays: State  # dataset path -> its value
    tables: dict[str, Rows]
    tasks: Sequence[str]

    @property
    def has_shared_vectors(self) -> bool:
        return any(map(is_shared, self.arrays.values()))


class MissingRowsError(Exception):
    """A table has fewer rows than earlier checkpoints wrote."""


def apply_checkpoint(file: h5py.File, checkpoint: Checkpoint) -> None:
    _write_attributes(file, {"format_version": FORMAT_VERSION})
    for path, attributes in checkpoint.attributes.items():
        _write_attributes(file.require_group(path), attributes)
    if "state" in file and extract_group(checkpoint.arrays, "state"):
        _remove_obsolete_state(file, checkpoint)
    written: dict[int, h5py.Dataset] = {}
    for path, array in checkpoint.arrays.items():
        if not is_shared(array):
            _write_array(file, path, array)
        else:  # one dataset per vector, with a hard link for each further name
            file[path] = written.get(id(array), array)
            file[path].attrs[SHARED_ATTRIBUTE] = 1
            written[id(array)] = file[path]
    for name, rows in checkpoint.tables.items():
        if name not in file:
            table = file.create_group(name, track_order=True)
            _create_scale(table, "task", np.array(checkpoint.tasks, h5py.string_dtype()))
        _write_rows(file[name], rows)


def rebuild_file(source: h5py.File, target: h5py.File, checkpoint: Checkpoint) -> None:
    """Write `source` with `checkpoint` applied to `target`, without copying replaced arrays."""
    _copy_tables(source, target, checkpoint)
    apply_checkpoint(target, checkpoint)
    _copy_user_objects(source, target)


def _remove_obsolete_state(file: h5py.File, checkpoint: Checkpoint) -> None:
    """Remove the arrays that the state no longer has, so that a resume does not load them."""
    names: list[str] = []
    file["state"].visit_links(names.append)
    for path in sorted({f"state/{name}" for name in names} - checkpoint.arrays.keys()):
        # A resume without its callbacks keeps their state for a later one.
        if isinstance(file[path], h5py.Dataset) and not path.startswith("state/callbacks/"):
            del file[path]


def _copy_tables(source: h5py.File, target: h5py.File, checkpoint: Checkpoint) -> None:
    for name in checkpoint.tables:
        table = source[name]
        columns = [column for column in table if column not in SECOND_AXIS.values()]
        for part in split_range(max(len(table["generation"]), 1), COPIED_ROW_COUNT):
            rows = Rows(part.start, {column: table[column][part] for column in columns})
            apply_checkpoint(target, Checkpoint({}, {}, {name: rows}, checkpoint.tasks))


def _copy_user_objects(source: h5py.File, target: h5py.File) -> None:
    """Copy the objects and attributes that `target` lacks. Those in `state` are obsolete."""
    for path in ("/", "policy"):
        group = source[path]
        for name in group.attrs.keys() - target[path].attrs.keys():
            target[path].attrs[name] = group.attrs[name]
        for name in group.keys() - target[path].keys():
            if isinstance(link := group.get(name, getlink=True), h5py.HardLink):
                group.copy(name, target[path])
            else:  # the link's target may not exist
                target[path][name] = link


def _write_attributes(group: h5py.Group, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        # HDF5 never reclaims the heap space of a replaced string, so skip unchanged ones.
        if not isinstance(value, str) or group.attrs.get(name) != value:
            group.attrs[name] = value


def _write_array(file: h5py.File, path: str, array: np.ndarray) -> None:
    # The overhead of h5py's high-level API would dominate the checkpoint of a small state.
    try:
        dataset = h5d.open(file.id, path.encode())
    except KeyError:
        layout = h5t.py_create(array.dtype, logical=True), h5s.create_simple(array.shape)
        dataset = h5d.create(file.id, path.encode(), *layout, _DATASET_OPTIONS, _LINK_OPTIONS)
    if (dataset.shape, dataset.dtype) == (array.shape, array.dtype):
        dataset.write(h5s.ALL, h5s.ALL, np.asarray(array, order="C"))
    else:
        del file[path]
        file[path] = array


def _write_rows(table: h5py.Group, rows: Rows) -> None:
    start_index, row_count = rows.start_index, len(table.get("generation", ()))
    if start_index > row_count:
        raise MissingRowsError(f"{table.name} has {row_count} rows, expected {start_index}")
    existing_names = set(table)
    # `generation` is the dimension scale of the other columns, so it is created first.
    for name in sorted(rows.columns, key=lambda name: name != "generation"):
        values = rows.columns[name]
        if name not in existing_names:
            _create_column(table, name, values, _choose_chunks(values.shape[1:]))
        elif name in SECOND_AXIS and values.shape[1:] > table[name].shape[1:]:
            _widen_column(table, name, values)
        _replace_rows(h5d.open(table.id, name.encode()), start_index, values)
    # A column that a callback added may have no value in these rows.
    for name in existing_names - rows.columns.keys() - set(SECOND_AXIS.values()):
        if getattr(dataset := table[name], "maxshape", None) == (None,):
            dataset.resize(start_index, axis=0)
            dataset.resize(len(table["generation"]), axis=0)


def _replace_rows(column: h5d.DatasetID, start_index: int, values: np.ndarray) -> None:
    row_count, *row_shape = column.shape
    if row_count > start_index:  # so that no replaced value remains as padding
        column.set_extent((start_index, *row_shape))
    column.set_extent((start_index + len(values), *row_shape))
    if values.size:
        selection = column.get_space()
        selection.select_hyperslab((start_index, *[0] * len(row_shape)), values.shape)
        column.write(h5s.create_simple(values.shape), selection, np.ascontiguousarray(values))


def _create_column(
    table: h5py.Group, name: str, values: np.ndarray, chunks: tuple[int, ...]
) -> h5py.Dataset:
    """Create an empty column for rows like `values`. Unwritten entries read NaN, or 0."""
    row_shape, fill_value = values.shape[1:], np.nan if values.dtype.kind == "f" else 0
    dataset = table.create_dataset(
        name,
        (0, *row_shape),
        values.dtype,
        maxshape=(None, *row_shape),
        chunks=chunks,
        fillvalue=fill_value,
    )
    # Dimension scales name the axes for xarray and netCDF.
    if name == "generation":
        dataset.make_scale(name)
        return dataset
    dataset.dims[0].attach_scale(table["generation"])
    if axis := SECOND_AXIS.get(name):
        if axis not in table:
            _create_scale(table, axis, np.arange(row_shape[0]))
        dataset.dims[1].attach_scale(table[axis])
    return dataset


def _widen_column(table: h5py.Group, name: str, values: np.ndarray) -> None:
    """Recreate a column for a larger population. Chunks that are all padding take no space."""
    narrow, axis = table[name], SECOND_AXIS[name]
    narrow.dims[0].detach_scale(table["generation"])
    del table[name], table[axis]  # `narrow` stays readable while it is open
    wide = _create_column(table, name, values, narrow.chunks)
    wide.resize(len(narrow), axis=0)
    for chunk in narrow.iter_chunks() if len(narrow) else ():
        if not np.isnan(block := narrow[chunk]).all():
            wide[chunk] = block


def _create_scale(table: h5py.Group, name: str, values: np.ndarray) -> None:
    table.create_dataset(name, data=values).make_scale(name)


def _choose_chunks(row_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return a chunk shape: 16 kB to keep files small, or up to 1 MB for wide rows."""
    width = int(np.prod(row_shape))
    return (max(1, 2**11 // width, min(16, 2**17 // width)), *row_shape)
