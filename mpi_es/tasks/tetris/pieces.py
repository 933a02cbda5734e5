"""The seven pieces, their moves, and the random piece sequence."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpi_es.jit import jitable
from mpi_es.tasks.tetris import lanes

Shape = NDArray[np.bool_]  # [row, column], the bottom row first
Table = NDArray[np.int32]

PATTERNS = ("####", "##/##", ".#./###", ".##/##.", "##./.##", "#../###", "..#/###")  # I O T S Z J L
PIECE_COUNT = len(PATTERNS)
OUT_OF_RANGE = 64  # more rows than any board has


class MoveTables(NamedTuple):
    cells: Table  # [piece, column, move]: the piece's cells as a bit mask, starting at row 0
    underside: Table  # [piece, column, move]: the row of the lowest cell, or OUT_OF_RANGE
    span: Table  # [piece, move]: the piece's height, or OUT_OF_RANGE if it has no such move


def list_orientations(piece: int) -> list[Shape]:
    """Return the distinct shapes of a piece, by clockwise quarter turns from its pattern."""
    shape = np.array([list(row) for row in reversed(PATTERNS[piece].split("/"))]) == "#"
    shapes = [shape]
    while not np.array_equal(rotated := np.rot90(shapes[-1]), shape):
        shapes.append(rotated)
    return shapes


def list_moves(piece: int, width: int) -> list[tuple[Shape, int]]:
    """Return the shape and leftmost column of each move, in the order of the actions."""
    shapes = list_orientations(piece)
    return [(shape, left) for shape in shapes for left in range(width - shape.shape[1] + 1)]


def create_move_tables(width: int) -> MoveTables:
    moves_by_piece = [list_moves(piece, width) for piece in range(PIECE_COUNT)]
    move_count = max(lanes.COUNT, *map(len, moves_by_piece))
    cells = np.zeros((PIECE_COUNT, width, move_count), np.int32)
    underside = np.full_like(cells, OUT_OF_RANGE)
    span = np.full((PIECE_COUNT, move_count), OUT_OF_RANGE, np.int32)
    for piece, piece_moves in enumerate(moves_by_piece):
        for move, (shape, left) in enumerate(piece_moves):
            rows, columns = shape.shape
            cells[piece, left : left + columns, move] = 2 ** np.arange(rows) @ shape
            underside[piece, left : left + columns, move] = shape.argmax(axis=0)
            span[piece, move] = rows
    return MoveTables(cells, underside, span)


@jitable
def get_piece_at_turn(key: int, turn: int) -> int:
    """Return the piece at index `turn` of the SplitMix64 sequence that `key` seeds."""
    bits = np.uint64(key) + np.uint64(turn + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ (bits >> np.uint64(31))) % np.uint64(PIECE_COUNT)))
