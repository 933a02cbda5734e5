"""Image observations: recognising them, and reducing them to small frames."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from gymnasium import Space, spaces

from mpi_es.arrays import Floats, Ints
from mpi_es.errors import UserError
from mpi_es.jit import kernel
from mpi_es.policies.spaces import Keys, create_observation_writer, get_leaf_spaces

# A saved policy keeps its version. Version 1 converts any three channels of bytes to gray, and
# assumes that there are fewer channels than columns or rows.
FRAME_VERSION = 2
FRAME_SIDE = 84
MIN_IMAGE_SIDE = 36  # the smallest input of the DQN network
BYTE_DTYPES = (np.uint8, np.bool_)
LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601


class FrameFormat(NamedTuple):
    """An observation, viewed as (planes, height, width, channels), and the frame that it becomes.

    Each pixel of the frame is the mean of a rectangle of the observation's pixels. Channels that
    come first count as planes, which are never mixed.
    """

    source_shape: tuple[int, int, int, int]
    mixing: Floats  # (output channels, channels): scales bytes to [0, 1], and converts RGB to gray
    row_edges: Ints
    column_edges: Ints

    @property
    def shape(self) -> tuple[int, int, int]:
        """(channels, height, width) of the frame."""
        channel_count = self.source_shape[0] * len(self.mixing)
        return channel_count, len(self.row_edges) - 1, len(self.column_edges) - 1


def is_image_space(space: Space) -> bool:
    """Return whether `space` or an entry of it holds uint8 images, not vectors or small grids."""
    return any(x.dtype == np.uint8 and _has_image_size(x) for x in get_leaf_spaces(space).values())


def has_image_size(space: Space) -> bool:
    """Return whether `space` or an entry of it is as large as an image, whatever its dtype."""
    return any(map(_has_image_size, get_leaf_spaces(space).values()))


def is_grid(frame_shape: tuple[int, ...]) -> bool:
    """Return whether a frame is too small for the DQN network."""
    return min(frame_shape[1:]) < MIN_IMAGE_SIDE


def select_frame_entries(space: Space) -> list[Keys]:
    """Return the entries that `cnn` convolves. Small matrices count only if nothing else does."""
    boxes = {keys: x for keys, x in get_leaf_spaces(space).items() if _can_be_frame(x)}
    if not boxes:
        raise UserError(
            "--policy cnn needs a Box observation with 2 to 4 axes, or a Dict or Tuple with one, "
            f"not a {type(space).__name__} of shape {space.shape}. Use --policy mlp, or your own "
            "module."
        )
    preferred = [keys for keys, x in boxes.items() if len(x.shape) > 2 or _has_image_size(x)]
    return preferred or list(boxes)


def create_frame_format(space: Space, version: int = FRAME_VERSION) -> FrameFormat:
    assert _can_be_frame(space)
    _, height, width, channel_count = source_shape = _get_axes(space.shape, version)
    is_bytes = space.dtype == np.uint8 and space.high.max() > 1
    # The channels of a small grid, or of a narrow range of values, are symbols rather than colors.
    has_colors = version == 1 or (_has_image_size(space) and space.high.max() == 255)
    is_rgb = is_bytes and channel_count == 3 and has_colors
    mixing = np.array([LUMA_WEIGHTS]) if is_rgb else np.eye(channel_count)
    edges = (np.linspace(0, n, min(n, FRAME_SIDE) + 1).astype(np.int64) for n in (height, width))
    return FrameFormat(source_shape, mixing / (255 if is_bytes else 1), *edges)


def create_frame_writer(
    space: Space, frame_format: FrameFormat, flat: Floats
) -> Callable[[Any], None]:
    is_bytes = space.dtype in BYTE_DTYPES
    pixels = np.zeros(math.prod(frame_format.source_shape), np.uint8 if is_bytes else np.float64)
    write_pixels = create_observation_writer(space, pixels)
    if frame_format.source_shape == (*frame_format.shape, 1):  # nothing to average or mix

        def write_scaled_frame(observation: Any) -> None:
            write_pixels(observation)
            _scale_pixels(pixels, frame_format.mixing.item(), flat)

        return write_scaled_frame
    plane_count, height = frame_format.source_shape[:2]
    rows = pixels.reshape(plane_count, height, -1)
    frame = flat.reshape(plane_count, -1, *frame_format.shape[1:])
    row_sums = np.zeros(rows.shape[2], np.int32 if is_bytes else np.float64)

    def write_frame(observation: Any) -> None:
        write_pixels(observation)
        _reduce_pixels(rows, *frame_format[1:], row_sums, frame)

    return write_frame


def _can_be_frame(space: Space) -> TypeGuard[spaces.Box]:
    return isinstance(space, spaces.Box) and 2 <= len(space.shape) <= 4


def _has_image_size(space: Space) -> bool:
    return _can_be_frame(space) and min(_get_axes(space.shape)[1:3]) >= MIN_IMAGE_SIDE


def _get_axes(shape: tuple[int, ...], version: int = FRAME_VERSION) -> tuple[int, int, int, int]:
    if len(shape) == 2 or _has_channels_first(shape[-3:], version):
        shape = (math.prod(shape[:-2]), *shape[-2:], 1)
    plane_count, height, width, channel_count = (1, *shape)[-4:]
    return plane_count, height, width, channel_count


def _has_channels_first(shape: tuple[int, ...], version: int) -> bool:
    """Guess whether channels come first. An image has fewer of them than pixels per side.

    A grid's height and width are the adjacent axes with the most similar lengths.
    """
    first, middle, last = shape
    if version == 1 or min(middle, last) >= MIN_IMAGE_SIDE:
        return first < last and first != middle
    first_ratio, last_ratio = (
        max(length, middle) / min(length, middle) for length in (first, last)
    )
    if first < last:
        return first_ratio > last_ratio
    # Channels usually come last, so a longer first axis needs more evidence.
    return last > 3 and (first != middle == last or first_ratio > 2 * last_ratio)


@kernel
def _scale_pixels(pixels: np.ndarray, factor: float, frame: Floats) -> None:
    for i in range(np.uint64(len(pixels))):
        frame[i] = factor * pixels[i]


@kernel
def _reduce_pixels(
    rows: np.ndarray,
    mixing: Floats,
    row_edges: Ints,
    column_edges: Ints,
    row_sums: np.ndarray,
    frame: Floats,
) -> None:
    output_count, channel_count = mixing.shape
    for plane in range(len(rows)):
        for i in range(len(row_edges) - 1):
            row_sums[:] = 0
            for row in rows[plane, row_edges[i] : row_edges[i + 1]]:
                for k in range(np.uint64(len(row_sums))):
                    row_sums[k] += row[k]
            height = row_edges[i + 1] - row_edges[i]
            for output in range(output_count):
                weights, frame_row = mixing[output], frame[plane, output, i]
                for j in range(len(column_edges) - 1):
                    total = 0.0
                    for column in range(column_edges[j], column_edges[j + 1]):
                        for channel in range(np.uint64(channel_count)):
                            index = np.uint64(column * channel_count) + channel
                            total += weights[channel] * row_sums[index]
                    frame_row[j] = total / (height * (column_edges[j + 1] - column_edges[j]))
