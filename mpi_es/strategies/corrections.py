"""Corrections to the selected members before an update, under bounds or with integers.

They leave every decoded point, and thus every fitness, unchanged.
"""

import numpy as np

from mpi_es.arrays import Floats
from mpi_es.jit import kernel
from mpi_es.strategies.box import reflect, round_into_bounds


@kernel
def compute_reflections(points: Floats, limits: Floats) -> Floats:
    """Return each continuous coordinate's displacement from a mirror image into the box.

    A mean that crosses into a mirror image sees a narrow valley bend, and must relearn its shape.
    """
    displacements = np.zeros_like(points)
    for i in range(len(points)):
        for j in range(len(limits)):
            low, high, margin, is_integer = limits[j]
            if not is_integer:
                x = points[i, j]
                displacements[i, j] = reflect(x, low - margin, high + margin) - x
    return displacements


@kernel
def compute_centerings(points: Floats, mean: Floats, limits: Floats) -> Floats:
    """Return the displacements of integer centering (LB+IC-CMA-ES; Marty et al., PPSN 2024).

    A coordinate that rounds to another integer than the mean's moves onto that integer, so that a
    successful mutation counts in full. The other members move toward their own integer just
    enough to cancel the resulting bias.
    """
    displacements = np.zeros_like(points)
    for j in range(len(limits)):
        low, high, _, is_integer = limits[j]
        if not is_integer:
            continue
        mean_value, bias, opposing_total = round_into_bounds(mean[j], low, high), 0.0, 0.0
        for i in range(len(points)):
            value = round_into_bounds(points[i, j], low, high)
            displacements[i, j] = value - points[i, j]
            bias += displacements[i, j] * (value != mean_value)
        for i in range(len(points)):
            is_mutated = round_into_bounds(points[i, j], low, high) != mean_value
            if not is_mutated and displacements[i, j] * bias < 0:
                opposing_total += displacements[i, j]
        for i in range(len(points)):
            if round_into_bounds(points[i, j], low, high) == mean_value:
                is_opposing = displacements[i, j] * bias < 0
                displacements[i, j] *= min(1.0, -bias / opposing_total) if is_opposing else 0.0
    return displacements
