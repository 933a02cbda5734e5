"""Dropping a piece and clearing lines, for a block of moves at once: one move per lane.

A column of the board is an integer whose bit r is set where row r is full. Row 0 is the bottom.
`first_move` is the index of a block's first move.
"""

from typing import NamedTuple

from mpi_es.jit import jitable
from mpi_es.tasks.tetris import lanes
from mpi_es.tasks.tetris.lanes import Lanes
from mpi_es.tasks.tetris.pieces import MoveTables, Table


class DropResult(NamedTuple):
    legal: Lanes  # all ones where the move exists and the piece stays inside the board
    bottom: Lanes  # the lowest row of the piece where it lands
    top: Lanes  # the highest row of the piece
    lines: Lanes
    cleared_cells: Lanes  # the piece's own cells in the cleared lines


@jitable
def drop_piece(
    board: Table, height: int, tables: MoveTables, piece: int, first_move: int, next_boards: Table
) -> DropResult:
    """Apply a block of moves, and write the resulting boards to `next_boards[column, move]`."""
    bottom = _find_landing_row(board, tables.underside, piece, first_move)
    top = bottom + lanes.load(tables.span, (piece, first_move)) - 1
    legal = top <= height - 1

    full_rows = legal
    for x in range(len(board)):
        column = board[x] | lanes.load(tables.cells, (piece, x, first_move)) << bottom
        lanes.store(next_boards, (x, first_move), column & legal)
        full_rows &= column

    cleared_cells = lanes.fill(0)
    if lanes.any_set(full_rows):
        for x in range(len(board)):
            cleared_cells += lanes.bit_count(full_rows & ~board[x])
        _remove_rows(next_boards, first_move, full_rows)
    return DropResult(legal, bottom, top, lanes.bit_count(full_rows), cleared_cells)


@jitable
def _find_landing_row(board: Table, underside: Table, piece: int, first_move: int) -> Lanes:
    row = lanes.fill(0)
    for x in range(len(board)):
        contact_row = lanes.bit_length(board[x]) - lanes.load(underside, (piece, x, first_move))
        row = lanes.maximum(row, contact_row)
    return row


@jitable
def _remove_rows(next_boards: Table, first_move: int, rows: Lanes) -> None:
    while lanes.any_set(rows):
        below_mask = (rows - 1) & ~rows  # rows under the lowest full row; all rows if there is none
        for x in range(len(next_boards)):
            column = lanes.load(next_boards, (x, first_move))
            lanes.store(
                next_boards, (x, first_move), (column & below_mask) | (column >> 1 & ~below_mask)
            )
        rows = (rows & (rows - 1)) >> 1
