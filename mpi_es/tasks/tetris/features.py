"""The three feature sets, computed for a block of the boards that `drop_piece` writes."""

from typing import NamedTuple

from mpi_es.arrays import Floats
from mpi_es.jit import jitable
from mpi_es.tasks.tetris import lanes
from mpi_es.tasks.tetris.board import DropResult
from mpi_es.tasks.tetris.lanes import Lanes
from mpi_es.tasks.tetris.pieces import Table

FEATURE_SETS = ("bertsekas", "dellacherie", "dellacherie-thiery")
BERTSEKAS, DELLACHERIE, DELLACHERIE_THIERY = range(3)


class Block(NamedTuple):
    """The observation's columns for one block of moves."""

    obs: Floats
    move_count: int  # the length of a row of `obs`
    first_move: int
    legal: Lanes


def count_features(feature_set: int, width: int) -> int:
    return (2 * width + 2, 6, 9)[feature_set]


@jitable
def write_features(
    feature_set: int,
    next_boards: Table,
    height: int,
    first_move: int,
    drop: DropResult,
    obs: Floats,
) -> None:
    """Write a block's features to `obs`, and below them whether each move is legal."""
    move_count = next_boards.shape[1]
    block = Block(obs, move_count, first_move, drop.legal)
    if feature_set == BERTSEKAS:
        _write_bertsekas_features(next_boards, block)
    else:
        _write_dellacherie_features(next_boards, height, drop, block)
    if feature_set == DELLACHERIE_THIERY:
        _write_thiery_features(next_boards, block)
    lanes.store_scaled(obs, (len(obs) - move_count + first_move,), drop.legal & 1, 1.0)


@jitable
def _write_row(block: Block, row: int, values: Lanes, scale: float) -> None:
    lanes.store_scaled(
        block.obs, (row * block.move_count + block.first_move,), values & block.legal, scale
    )


@jitable
def _write_bertsekas_features(next_boards: Table, block: Block) -> None:
    width = len(next_boards)
    previous = max_height = holes = lanes.fill(0)
    _write_row(block, 0, lanes.fill(1), 1.0)
    for x in range(width):
        column = lanes.load(next_boards, (x, block.first_move))
        height = lanes.bit_length(column)
        _write_row(block, 1 + x, height, 1.0)
        if x > 0:
            _write_row(block, width + x, lanes.maximum(height - previous, previous - height), 1.0)
        max_height = lanes.maximum(max_height, height)
        holes += height - lanes.bit_count(column)
        previous = height
    _write_row(block, 2 * width, max_height, 1.0)
    _write_row(block, 2 * width + 1, holes, 1.0)


@jitable
def _write_dellacherie_features(
    next_boards: Table, height: int, drop: DropResult, block: Block
) -> None:
    width = len(next_boards)
    left = wall = lanes.fill((1 << height) - 1)
    row_transitions = column_transitions = holes = wells = lanes.fill(0)
    for x in range(width):
        column = lanes.load(next_boards, (x, block.first_move))
        right = lanes.load(next_boards, (x + 1, block.first_move)) if x + 1 < width else wall
        row_transitions += lanes.bit_count(left ^ column)
        column_transitions += lanes.bit_count(column ^ (column << 1 | 1))
        holes += lanes.bit_length(column) - lanes.bit_count(column)
        wells += _sum_well_depths(left & right & block.legal, ~column)
        left = column
    _write_row(block, 0, drop.bottom + drop.top, 0.5)
    _write_row(block, 1, drop.lines * drop.cleared_cells, 1.0)
    _write_row(block, 2, row_transitions + lanes.bit_count(left ^ wall), 1.0)
    _write_row(block, 3, column_transitions, 1.0)
    _write_row(block, 4, holes, 1.0)
    _write_row(block, 5, wells, 1.0)


@jitable
def _sum_well_depths(flanked: Lanes, empty: Lanes) -> Lanes:
    """Sum, over empty cells between two full ones, 1 plus the run of empty cells below."""
    total = lanes.fill(0)
    well_cells = flanked & empty
    while lanes.any_set(well_cells):
        total += lanes.bit_count(well_cells)
        well_cells = well_cells >> 1 & empty
    return total


@jitable
def _write_thiery_features(next_boards: Table, block: Block) -> None:
    previous = hole_depth = rows_with_holes = height_differences = lanes.fill(0)
    for x in range(len(next_boards)):
        column = lanes.load(next_boards, (x, block.first_move))
        height = lanes.bit_length(column)
        # Adding 1 carries through the full cells from row 0 up, which leaves those over holes.
        hole_depth += lanes.bit_count(column & (column + 1))
        rows_with_holes |= column ^ ((1 << height) - 1)
        if x > 0:  # differences of -2 to 2 set bits 1 to 5
            height_differences |= 1 << lanes.maximum(height - previous + 3, 0)
        previous = height
    _write_row(block, 6, hole_depth, 1.0)
    _write_row(block, 7, lanes.bit_count(rows_with_holes), 1.0)
    _write_row(block, 8, lanes.bit_count(height_differences & 0b111110), 1.0)
