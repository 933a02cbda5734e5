"""Gymnasium spaces: flat observations, JSON descriptions and compatibility checks."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from mpi_es.arrays import Floats
from mpi_es.errors import UserError

Keys = tuple[Any, ...]  # the path to an entry of nested Dict and Tuple spaces


def create_observation_writer(space: Space, flat: np.ndarray) -> Callable[[Any], None]:
    """Return a function that writes an element of `space` into `flat`, without broadcasting."""
    subspaces = get_subspaces(space) if isinstance(space, spaces.Dict | spaces.Tuple) else {}
    if subspaces and all(isinstance(x, spaces.Box) for x in subspaces.values()):
        return _create_boxes_writer(space, subspaces, flat)
    if not isinstance(space, spaces.Box):
        return lambda observation: flat.__setitem__(..., _flatten(space, observation, len(flat)))
    shape, target = space.shape, flat.reshape(space.shape)

    def write_observation(observation: Any) -> None:
        if getattr(observation, "shape", None) != shape:
            observation = _convert_to_shape(observation, shape)
        target[...] = observation

    return write_observation


def get_epsilons(space: Space) -> Floats:
    """Return the machine epsilon of each entry of a flat element, or 0 for an integer entry."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return np.concatenate([get_epsilons(s) for s in get_subspaces(space).values()])
    dtype = np.dtype(space.dtype)
    return np.full(spaces.flatdim(space), np.finfo(dtype).eps if dtype.kind == "f" else 0, float)


def describe_space(space: Space) -> dict[str, Any]:
    """Return `space` as JSON values, or raise if it has no fixed size."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = [[key, describe_space(s)] for key, s in get_subspaces(space).items()]
        return {"type": "Dict" if isinstance(space, spaces.Dict) else "Tuple", "parts": parts}
    dtype = str(space.dtype)
    if isinstance(space, spaces.Box):
        bounds = {"low": _describe_bound(space.low), "high": _describe_bound(space.high)}
        return {"type": "Box", **bounds, "shape": list(space.shape), "dtype": dtype}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": dtype}
    if isinstance(space, spaces.MultiDiscrete):
        sizes = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"type": "MultiDiscrete", **sizes, "dtype": dtype}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    raise UserError(
        f"a {type(space).__name__} space has no fixed size, so a policy cannot use it. Wrap the "
        "environment to use Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple spaces."
    )


def create_space(description: dict[str, Any]) -> Space:
    """Rebuild a space from the result of `describe_space`."""
    fields = dict(description)
    kind = fields.pop("type")
    if kind == "Dict":
        return spaces.Dict([(key, create_space(part)) for key, part in fields["parts"]])
    if kind == "Tuple":
        return spaces.Tuple([create_space(part) for _, part in fields["parts"]])
    if kind == "Box":
        low, high = (np.full(fields["shape"], fields[k], fields["dtype"]) for k in ("low", "high"))
        return spaces.Box(low, high, dtype=fields["dtype"])
    discrete_types = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
    return {cls.__name__: cls for cls in discrete_types}[kind](**fields)


def require_same_spaces(first: Any, first_name: str, second: Any, second_name: str) -> None:
    """Require equal spaces of two environments or models, but for observation bounds and dtype."""
    for kind, ignored_keys in {"observation": ("low", "high", "dtype"), "action": ()}.items():
        pair = [getattr(x, f"{kind}_space") for x in (first, second)]
        if kind == "observation":
            pair = list(map(remove_text_entries, pair))
        expected, actual = (describe_space(space) | dict.fromkeys(ignored_keys) for space in pair)
        if expected != actual:
            raise UserError(
                f"{first_name} has the {kind} space {_abbreviate(pair[0])}, and {second_name} has "
                f"{_abbreviate(pair[1])}. One policy cannot run in both: choose environments "
                "with the same spaces."
            )


def get_subspaces(space: spaces.Dict | spaces.Tuple) -> dict[Any, Space]:
    return dict(space.spaces if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def get_leaf_spaces(space: Space, keys: Keys = ()) -> dict[Keys, Space]:
    """Return the spaces inside any nesting of Dict and Tuple, in flattening order."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return {keys: space}
    children = (get_leaf_spaces(x, (*keys, key)) for key, x in get_subspaces(space).items())
    return {path: leaf for leaves in children for path, leaf in leaves.items()}


def format_keys(keys: Keys) -> str:
    return "/".join(map(str, keys))


def remove_text_entries(space: Space) -> Space:
    """Return an observation space without its text entries, which a policy does not read."""
    if not any(map(_is_text, get_leaf_spaces(space).values())):
        return space
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(remove_text_entries, space.spaces))
    if isinstance(space, spaces.Dict):
        entries = [
            (key, remove_text_entries(subspace))
            for key, subspace in space.spaces.items()
            if not all(map(_is_text, get_leaf_spaces(subspace).values()))
        ]
        return spaces.Dict(entries) if entries else space
    return space


def list_ignored_entries(space: Space) -> list[str]:
    """Return the names of the entries that `remove_text_entries` removes."""
    remaining = get_leaf_spaces(remove_text_entries(space))
    return [format_keys(keys) for keys in get_leaf_spaces(space) if keys not in remaining]


def create_entry_writer(
    space: Space, writers: dict[Keys, Callable[[Any], None]]
) -> Callable[[Any], None]:
    """Return a function that passes each entry of an element of `space` to its writer."""

    def write_entries(observation: Any) -> None:
        for keys, write_entry in writers.items():
            try:
                entry = functools.reduce(operator.getitem, keys, observation)
            except (LookupError, TypeError):
                raise _create_mismatch_error(space, observation) from None
            write_entry(entry)

    return write_entries


def _is_text(space: Space) -> bool:
    """Return whether `space` holds strings, as MiniGrid's custom `MissionSpace` does too."""
    return space.dtype is not None and space.dtype.kind in "SU"


def _convert_to_shape(observation: Any, shape: tuple[int, ...]) -> Floats:
    """Convert a list, scalar or array to `shape`. Only axes of length 1 may differ."""
    try:
        array = np.asarray(observation, np.float64)
    except (TypeError, ValueError):
        array = None
    if array is None or observation is None:
        actual = _abbreviate(repr(observation))
    elif array.squeeze().shape != tuple(length for length in shape if length != 1):
        actual = f"shape {array.shape}"
    else:
        return array.reshape(shape)
    raise UserError(
        f"expected an observation of shape {shape}, got {actual}. "
        "Make the observation match `observation_space`."
    )


def _create_boxes_writer(
    space: Space, boxes: dict[Any, Space], flat: np.ndarray
) -> Callable[[Any], None]:
    """Return a writer for a Dict or Tuple of Boxes that avoids the copies of `spaces.flatten`."""
    parts = np.split(flat, np.cumsum([spaces.flatdim(box) for box in boxes.values()])[:-1])
    entries = [
        (key, box.shape, box.dtype, part.reshape(box.shape))
        for (key, box), part in zip(boxes.items(), parts, strict=True)
    ]

    def write_observation(observation: Any) -> None:
        try:
            for key, shape, dtype, target in entries:
                value = observation[key]
                if value.shape != shape or value.dtype != dtype:
                    raise ValueError
                target[...] = value
        except (AttributeError, LookupError, TypeError, ValueError):  # `_flatten` converts it
            flat[...] = _flatten(space, observation, len(flat))

    return write_observation


def _flatten(space: Space, observation: Any, size: int) -> np.ndarray:
    try:
        flat = np.asarray(spaces.flatten(space, observation))
        if flat.shape == (size,):
            return flat
    except (TypeError, ValueError, LookupError, AssertionError):
        pass
    raise _create_mismatch_error(space, observation)


def _create_mismatch_error(space: Space, observation: Any) -> UserError:
    return UserError(
        f"expected an observation in {_abbreviate(space)}, got {_abbreviate(repr(observation))}. "
        "Make the observation match `observation_space`."
    )


def _abbreviate(value: Any) -> str:
    """Return `value` as one shortened line, since a large space prints every bound."""
    text = " ".join(str(value).split())
    return text if len(text) <= 160 else f"{text[:100]} ... {text[-50:]}"


def _describe_bound(bound: np.ndarray) -> Any:
    is_uniform = bound.size and (bound == bound.flat[0]).all()
    return bound.flat[0].item() if is_uniform else bound.tolist()
