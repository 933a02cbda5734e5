"""The compiled game. Each turn evaluates every move, so applying one only copies its board."""

from typing import NamedTuple

import numpy as np

from mpi_es.arrays import Floats, Ints
from mpi_es.jit import jitable
from mpi_es.tasks.tetris import lanes
from mpi_es.tasks.tetris.board import drop_piece
from mpi_es.tasks.tetris.features import write_features
from mpi_es.tasks.tetris.pieces import MoveTables, Table, create_move_tables, get_piece_at_turn

WIDTHS = range(4, 33)  # from 4, every piece fits an empty board in every orientation
HEIGHTS = range(4, 29)  # a column is 32 bits, and the features shift up to 3 past its top
KEY, TURN, PIECE = range(3)
ILLEGAL = -1


class Game(NamedTuple):
    height: int
    feature_set: int
    tables: MoveTables
    sequence: Ints  # the piece sequence's [KEY], the [TURN] count and the current [PIECE]
    board: Table  # [column]
    next_boards: Table  # [column, move]: the board that each move would leave
    lines: Table  # [move]: the number of lines that it would clear, or ILLEGAL


def create_game(width: int, height: int, feature_set: int) -> Game:
    tables = create_move_tables(width)
    move_count = tables.span.shape[1]
    return Game(
        height=height,
        feature_set=feature_set,
        tables=tables,
        sequence=np.zeros(3, np.int64),
        board=np.zeros(width, np.int32),
        next_boards=np.zeros((width, move_count), np.int32),
        lines=np.full(move_count, ILLEGAL, np.int32),
    )


def sample_start(rng: np.random.Generator) -> Floats:
    return np.array([rng.integers(2**53)], np.float64)  # a float64 represents these exactly


@jitable
def begin(sim: Game, start: Floats, obs: Floats) -> None:
    sim.sequence[KEY], sim.sequence[TURN] = int(start[0]), 0
    sim.board[:] = 0
    _start_turn(sim, obs)


@jitable
def step(sim: Game, action: Floats, obs: Floats) -> tuple[float, bool]:
    move = int(action[0])
    if not 0 <= move < len(sim.lines) or sim.lines[move] == ILLEGAL:
        return 0.0, True
    reward = float(sim.lines[move])
    for x in range(len(sim.board)):
        sim.board[x] = sim.next_boards[x, move]
    sim.sequence[TURN] += 1
    return reward, not _start_turn(sim, obs)


@jitable
def _start_turn(sim: Game, obs: Floats) -> bool:
    """Sample this turn's piece and evaluate all its moves. Return whether any is legal."""
    piece = sim.sequence[PIECE] = get_piece_at_turn(sim.sequence[KEY], sim.sequence[TURN])
    move_count = len(sim.lines)
    legal = lanes.fill(0)
    for block in range(0, move_count, lanes.COUNT):
        first_move = min(block, move_count - lanes.COUNT)  # the last two blocks may overlap
        result = drop_piece(sim.board, sim.height, sim.tables, piece, first_move, sim.next_boards)
        write_features(sim.feature_set, sim.next_boards, sim.height, first_move, result, obs)
        lanes.store(sim.lines, (first_move,), result.lines | (ILLEGAL & ~result.legal))
        legal |= result.legal
    return lanes.any_set(legal)
