"""Recovery from generations in which no member has a finite fitness."""

import numpy as np

from mpi_es.arrays import State
from mpi_es.errors import UserError
from mpi_es.strategies.frame import CoordinateFrame
from mpi_es.strategies.population import Population
from mpi_es.strategies.ranking import Ranking

MAX_INVALID_GENERATIONS = 20  # consecutive


def create_recovery_state(dim: int) -> State:
    return {
        "invalid_generations": np.zeros((), np.int64),
        "has_feasible_point": np.zeros((), np.int64),
        "feasible_point": np.zeros(dim),  # after the frame's affine map, before decoding
    }


def record_feasible_point(
    state: State, frame: CoordinateFrame, members: Population, ranking: Ranking
) -> None:
    """Store the recovery point: the mean if every member was valid, otherwise the best member."""
    all_valid = ranking.finite[ranking.order[-1]]
    point = state["mean"] if all_valid else members[ranking.order[0]]
    state["feasible_point"][:] = frame.apply_affine(point)
    state["invalid_generations"][()], state["has_feasible_point"][()] = 0, 1


def count_invalid_generation(state: State) -> int:
    """Increment and return the count of consecutive invalid generations, or raise at the limit."""
    count = int(state["invalid_generations"]) + 1
    if count >= MAX_INVALID_GENERATIONS:
        raise UserError(
            f"every member's fitness was NaN or infinite in {count} consecutive generations. "
            "Either all episodes failed or timed out, or the objective or reward is not finite "
            "near the mean. Check it, and the start, sigma and bounds."
        )
    state["invalid_generations"][()] = count
    return count


def apply_recovery(state: State, frame: CoordinateFrame) -> None:
    """Change the distribution after a generation with no finite fitness."""
    count = count_invalid_generation(state)
    if count == 1:  # the cause may be this generation's seeds, so only sample again
        return
    if state["has_feasible_point"]:
        frame.rescale(state["mean"], 0.5, state["feasible_point"])
    else:  # sigma may be too large or too small: try 1/3, 3, 1/9, 9, ... times its value
        scale = 3.0 ** (count // 2 * (1 if count % 2 else -1))
        frame.rescale(state["mean"], scale / frame.get_recovery_scale())
