"""The array types that cross module boundaries, and state as named arrays.

A read-only float32 array is a *shared vector*: a large policy's parameters or optimizer state,
which a node holds once. It is passed by reference wherever another array would be copied.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Float32s = NDArray[np.float32]
Ints = NDArray[np.int64]
State = dict[str, np.ndarray]  # named arrays: what is checksummed, checkpointed and resumed
Shapes = list[tuple[int, ...]]  # the shapes of the consecutive tensors of a parameter vector
# One tensor's noise, one row per member: (noise,), or the factors (left, right) of leftᵀ right.
Perturbation = tuple[Float32s, ...]

ALIGNMENT = 64  # bytes; MKL's rounding depends on the alignment of its operands


def nest_state(**groups: State) -> State:
    """Return the groups' arrays in one dictionary, under names of the form "group/name"."""
    return {f"{group}/{name}": x for group, state in groups.items() for name, x in state.items()}


def extract_group(state: State, group: str) -> State:
    """Return the arrays of one `group`, without its prefix. This inverts `nest_state`."""
    prefix = f"{group}/"
    return {name.removeprefix(prefix): x for name, x in state.items() if name.startswith(prefix)}


def copy_state(state: State) -> State:
    return {name: x if is_shared(x) else x.copy() for name, x in state.items()}


def restore_state(state: State, saved: State) -> None:
    """Overwrite the arrays of `state` in place. Those that `saved` lacks are left unchanged.

    A shared vector is replaced instead, so a dictionary from `nest_state` does not see the change.
    """
    for name in state.keys() & saved.keys():
        if is_shared(state[name]):
            state[name] = saved[name]
        else:
            state[name][...] = saved[name]


def increment(scalar: np.ndarray, amount: float) -> None:
    """Add to a 0-d array in place, several times faster than `+=`."""
    scalar[()] = scalar.item() + amount


def is_shared(array: np.ndarray) -> bool:
    return not array.flags.writeable and array.dtype == np.float32


def create_view(vector: np.ndarray, writable: bool) -> np.ndarray:
    """Return a view of `vector`. A read-only float32 view counts as a shared vector."""
    view = vector.view()
    view.flags.writeable = writable
    return view


def allocate_vector(size: int) -> Float32s:
    """Return a zeroed float32 vector with the same alignment as a memory-mapped one."""
    buffer = np.zeros(size + ALIGNMENT // 4, np.float32)
    return buffer[-buffer.ctypes.data % ALIGNMENT // 4 :][:size]


def copy_to_shared_vector(values: np.ndarray) -> Float32s:
    vector = allocate_vector(len(values))
    vector[:] = values
    return create_view(vector, writable=False)


def create_zero_perturbations(shapes: Shapes, member_count: int) -> list[Perturbation]:
    """Return perturbations of matrix rank 1 that change nothing."""
    return [
        tuple(np.zeros((member_count, *[1] * (len(shape) - 1), n), np.float32) for n in shape)
        for shape in shapes
    ]


def split_range(size: int, length: int = 2**18) -> list[slice]:
    """Return consecutive slices of at most `length` entries, which cover `range(size)`."""
    return [slice(start, min(start + length, size)) for start in range(0, size, length)]
