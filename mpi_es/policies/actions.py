"""Decodes a model's outputs to a flat action, and a flat action to an element of its space."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from mpi_es.arrays import Floats, State
from mpi_es.jit import jitable, kernel
from mpi_es.policies.spaces import get_subspaces

# One entry of a flat action. If `choices` > 0, it is low + the argmax of that many outputs.
# Otherwise it is centre + radius × one output, clipped, then rounded to the space's dtype.
ACTION_HEAD = np.dtype(
    [
        ("choices", np.int64),
        ("low", np.float64),
        ("high", np.float64),
        ("centre", np.float64),
        ("radius", np.float64),
        ("integer", np.bool_),
        ("is_float32", np.bool_),
    ],
    align=True,
)


def create_action_head(space: Space) -> np.ndarray:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        heads = [create_action_head(subspace) for subspace in get_subspaces(space).values()]
        return np.concatenate(heads, dtype=ACTION_HEAD)
    head = np.zeros(int(np.prod(space.shape or ())), ACTION_HEAD)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        head["choices"] = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        head["low"] = np.ravel(space.start)
        return head
    if isinstance(space, spaces.Box):
        head["low"], head["high"] = space.low.ravel(), space.high.ravel()
    else:
        head["high"] = 1  # MultiBinary
    is_integer = np.dtype(space.dtype).kind != "f"
    # Actions stay finite, and integers stay in the range that a float64 represents exactly.
    max_value = 2.0**53 if is_integer else float(np.finfo(space.dtype).max)  # type: ignore[arg-type]
    low, high = (np.clip(head[k], -max_value, max_value, out=head[k]) for k in ("low", "high"))
    # A bound at the limit of the dtype means that the entry is unbounded.
    is_bounded = np.maximum(np.abs(low), np.abs(high)) < min(max_value, 2**31 - 1)
    head["centre"], head["radius"] = np.clip(0, low, high), 1
    head["centre"][is_bounded] = (low[is_bounded] + high[is_bounded]) / 2
    head["radius"][is_bounded] = (high[is_bounded] - low[is_bounded]) / 2
    head["integer"] = is_integer
    head["is_float32"] = space.dtype == np.float32
    return head


@jitable
def decode_action(head: np.ndarray, outputs: np.ndarray, action: Floats) -> None:
    offset = 0
    for i in range(len(head)):
        entry = head[i]
        if entry["choices"]:
            best = 0
            for choice in range(1, entry["choices"]):
                if outputs[offset + choice] > outputs[offset + best]:
                    best = choice
            action[i] = entry["low"] + best
            offset += entry["choices"]
        else:
            output = 0.0 if math.isnan(outputs[offset]) else outputs[offset]
            value = entry["centre"] + entry["radius"] * output
            value = min(max(value, entry["low"]), entry["high"])
            if entry["integer"]:
                value = np.rint(value)
            action[i] = np.float64(np.float32(value)) if entry["is_float32"] else value
            offset += 1


decode_action_kernel = kernel(decode_action, allocates=False)


def create_action_reader(space: Space, is_batch: bool = False) -> Callable[[Floats], Any]:
    """Return a function from a flat action to a new element of `space`.

    With `is_batch`, it takes one flat action per row, and returns a vector environment's actions.
    """
    if isinstance(space, spaces.Dict | spaces.Tuple):
        subspaces = get_subspaces(space)
        readers = [create_action_reader(subspace, is_batch) for subspace in subspaces.values()]
        offsets = np.cumsum([len(create_action_head(s)) for s in subspaces.values()])[:-1]

        def read_action(flat: Floats) -> Any:
            parts = np.split(flat, offsets, axis=-1)
            values = [read(part) for read, part in zip(readers, parts, strict=True)]
            is_dict = isinstance(space, spaces.Dict)
            return dict(zip(subspaces, values, strict=True)) if is_dict else tuple(values)

        return read_action
    shape, dtype = space.shape or (), space.dtype
    if is_batch:
        batch_shape = (-1, *shape)
        return lambda flat: flat.astype(dtype).reshape(batch_shape)
    if isinstance(space, spaces.Discrete):
        scalar_type: Any = int if space.dtype == np.int64 else np.dtype(space.dtype).type
        return lambda flat: scalar_type(flat[0])
    if len(shape) == 1:
        return lambda flat: flat.astype(dtype)
    return lambda flat: flat.astype(dtype).reshape(shape)


def export_action_head(space: Space) -> State:
    """Return the entries of an exported policy that turn its outputs into an action."""
    head = create_action_head(space)
    # Row i holds the output indices of action entry i. Padding repeats the last index, which
    # cannot change an argmax, because an argmax returns the first of equal values.
    widths = np.maximum(head["choices"], 1)[:, None]
    outputs = widths.cumsum(axis=0) - widths + np.minimum(np.arange(widths.max()), widths - 1)
    is_nested = space.shape is None  # a Dict or a Tuple, whose action stays flat
    return {
        "outputs": outputs,
        "discrete": head["choices"] > 0,
        **{name: head[name] for name in ("low", "high", "centre", "radius", "integer")},
        "action_shape": np.array(head.shape if is_nested else space.shape, np.int64),
        "action_dtype": np.array("float64" if is_nested else str(space.dtype)),
    }
