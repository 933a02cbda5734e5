"""The values of a MuJoCo task's `info`, as a flat array. Runs both compiled and as Python."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from numba import literal_unroll, types
from numba.extending import overload

from mpi_es.arrays import Floats
from mpi_es.compat.numba_internals import ALLOCATING_OPTIONS
from mpi_es.compat.numba_references import pass_by_reference

TENDON_KEYS = ("tendon_length", "tendon_velocity")


@pass_by_reference
class InfoData(NamedTuple):
    """The arrays that only a built-in task's `info` reads."""

    init_qpos: Floats
    tendon_length: Floats
    tendon_velocity: Floats


def store_metrics(metrics: Mapping[str, Any], keys: tuple[str, ...], values: Floats) -> None:
    """Copy the result of a user's `metrics` function to `values`, in the order of `keys`."""
    for index, key in enumerate(keys):
        values[index] = metrics[key]


@overload(store_metrics, jit_options=cast(Any, ALLOCATING_OPTIONS), strict=False)
def _select_implementation(metrics: Any, keys: Any, values: Any) -> Any:
    def store_fields(metrics: Any, keys: Any, values: Any) -> None:
        fields, index = metrics.values(), 0
        for value in literal_unroll(fields):
            values[index] = value
            index += 1  # noqa: SIM113 (`literal_unroll` does not support `enumerate`)

    # Numba compiles a dictionary whose values differ in type as a tuple with a fixed order.
    return store_metrics if isinstance(metrics, types.DictType) else store_fields
