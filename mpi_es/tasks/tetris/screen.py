"""Renders a game. The compiled board has no colours, so the screen tracks the moves itself."""

import numpy as np
from numpy.typing import NDArray

from mpi_es.tasks.tetris.pieces import PIECE_COUNT, Shape, list_moves, list_orientations

Image = NDArray[np.uint8]

CELL_PIXELS = 32  # video encoders need multiples of 16
PANEL_COLUMNS, PANEL_ROWS = 6, 7  # in cells
EMPTY, HIGHLIGHT = PIECE_COUNT, PIECE_COUNT + 1  # tile indices after those of the pieces
BACKGROUND_COLOUR, GRID_COLOUR = (16, 18, 27), (38, 42, 58)
BOARD_COLOUR, TEXT_COLOUR = (27, 30, 43), (226, 230, 240)
PIECE_COLOURS = (
    (64, 200, 224),
    (244, 208, 63),
    (171, 104, 222),
    (98, 200, 104),
    (232, 86, 92),
    (78, 124, 232),
    (242, 150, 58),
)
# Glyphs of 3 by 5 dots: an octal digit for each row, from the top.
FONT = dict(
    zip(
        "0123456789EILNSTX",
        "75557 26227 71747 71717 55711 74717 74757 71111 75757 75717 "  # noqa: SIM905
        "74647 72227 44447 65555 34216 72222 55255".split(),
        strict=True,
    )
)


class Screen:
    def __init__(self, width: int, height: int) -> None:
        self._moves = [list_moves(piece, width) for piece in range(PIECE_COUNT)]
        self._tiles = np.array(
            [
                *map(_create_block_tile, PIECE_COLOURS),
                _create_empty_tile(),
                _create_block_tile(TEXT_COLOUR),
            ]
        )
        self._cells = np.full((height, width), EMPTY)  # tile indices, the bottom row first
        self._lines = 0

    def clear(self) -> None:
        self._cells[:] = EMPTY
        self._lines = 0

    def apply_move(self, piece: int, move: int) -> None:
        """Apply a legal move. The lines that it fills are highlighted until the next move."""
        remaining_rows = self._cells[(self._cells == EMPTY).any(axis=1)]
        self._cells[:] = EMPTY
        self._cells[: len(remaining_rows)] = remaining_rows

        shape, left = self._moves[piece][move]
        rows, columns = np.nonzero(shape)
        heights = ((self._cells != EMPTY).T * np.arange(1, len(self._cells) + 1)).max(axis=1)
        bottom = (heights[left + columns] - rows).max()
        self._cells[bottom + rows, left + columns] = piece

        full = (self._cells != EMPTY).all(axis=1)
        self._cells[full] = HIGHLIGHT
        self._lines += int(full.sum())

    def draw(self, piece: int) -> Image:
        """Draw the board, with the current piece and the score beside it."""
        height, width = self._cells.shape
        size = (
            (max(height, PANEL_ROWS) + 2) * CELL_PIXELS,
            (width + PANEL_COLUMNS + 2) * CELL_PIXELS,
            3,
        )
        image = np.full(size, BACKGROUND_COLOUR, np.uint8)
        for (row, column), tile in np.ndenumerate(self._cells):
            _get_cell_view(image, height - row, 1 + column)[:] = self._tiles[tile]
        panel = image[CELL_PIXELS:, (width + 2) * CELL_PIXELS :]
        _draw_text(panel, "NEXT")
        for row, column in np.argwhere(list_orientations(piece)[0]):
            _get_cell_view(panel, 2 - row, column)[:] = self._tiles[piece]
        _draw_text(panel[4 * CELL_PIXELS :], "LINES")
        _draw_text(panel[5 * CELL_PIXELS :], str(self._lines))
        return image


def _get_cell_view(image: Image, row: int, column: int) -> Image:
    return image[
        row * CELL_PIXELS : (row + 1) * CELL_PIXELS,
        column * CELL_PIXELS : (column + 1) * CELL_PIXELS,
    ]


def _create_empty_tile() -> Image:
    tile = np.full((CELL_PIXELS, CELL_PIXELS, 3), GRID_COLOUR, np.uint8)
    tile[1:-1, 1:-1] = BOARD_COLOUR
    return tile


def _create_block_tile(colour: tuple[int, int, int]) -> Image:
    """Return a bevelled square, lit from the top left."""
    face = np.array(colour)
    y, x = np.indices((CELL_PIXELS, CELL_PIXELS))
    tile = np.full((CELL_PIXELS, CELL_PIXELS, 3), BACKGROUND_COLOUR, np.uint8)
    bevel = np.where((x + y < CELL_PIXELS)[..., None], 0.6 * face + 0.4 * 255, 0.65 * face)
    tile[1:-1, 1:-1] = bevel[1:-1, 1:-1]
    tile[4:-4, 4:-4] = face
    return tile


def _draw_text(image: Image, text: str, dot_pixels: int = 4) -> None:
    """Draw `text` in the top left corner, cropped to `image`."""
    dots = (
        np.hstack([_create_glyph(letter) for letter in text])
        .repeat(dot_pixels, 0)
        .repeat(dot_pixels, 1)
    )
    dots = dots[:, : image.shape[1]]
    image[: dots.shape[0], : dots.shape[1]][dots] = TEXT_COLOUR


def _create_glyph(letter: str) -> Shape:
    return np.array([[bit == "1" for bit in f"{int(row):03b}0"] for row in FONT[letter]])
