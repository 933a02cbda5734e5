"""The policy model `cnn`: a built-in PyTorch module that reads reduced frames."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from mpi_es.arrays import Floats, State, nest_state
from mpi_es.policies import images, observation_batches, spaces
from mpi_es.policies.module_model import ModuleModel


class InputEntry(NamedTuple):
    """One entry of a Dict or Tuple observation, or the whole of a Box observation."""

    keys: spaces.Keys
    space: gymnasium.Space
    frame_format: images.FrameFormat | None  # None for an entry that is only flattened
    source: slice  # of the flattened observation
    target: slice  # of the network's flattened input

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of this entry's part of the network's input."""
        size = self.target.stop - self.target.start
        return self.frame_format.shape if self.frame_format else (size,)


@dataclass(frozen=True)
class ConvolutionalModel(ModuleModel):
    """A CNN whose normaliser and network read each image's reduced frame, not its raw pixels."""

    frame_version: int = images.FRAME_VERSION

    @cached_property
    def entries(self) -> list[InputEntry]:
        frame_keys = images.select_frame_entries(self.observation_space)
        entries, source, target = [], slice(0, 0), slice(0, 0)
        for keys, space in spaces.get_leaf_spaces(self.observation_space).items():
            frame_format = None
            if keys in frame_keys:
                frame_format = images.create_frame_format(space, self.frame_version)
            source_size = gymnasium.spaces.flatdim(space)
            target_size = math.prod(frame_format.shape) if frame_format else source_size
            source = slice(source.stop, source.stop + source_size)
            target = slice(target.stop, target.stop + target_size)
            entries.append(InputEntry(keys, space, frame_format, source, target))
        return entries

    @property
    def input_shape(self) -> tuple[int, ...]:
        first = self.entries[0]
        return (self.observation_size,) if first.keys else first.shape

    @cached_property
    def observation_size(self) -> int:
        return self.entries[-1].target.stop

    @cached_property
    def observation_epsilon(self) -> Floats:
        epsilon = np.full(self.observation_size, np.finfo(np.float32).eps, np.float64)
        for entry in self.entries:
            if not entry.frame_format:
                epsilon[entry.target] = spaces.get_epsilons(entry.space)
        return epsilon

    @property
    def scale_groups(self) -> list[slice]:
        """The pixel ranges that share a scale. A scale per pixel would amplify rare pixels."""
        groups = []
        for _, space, frame_format, _, target in self.entries:
            if frame_format:
                has_one_unit = space.dtype in images.BYTE_DTYPES
                size = math.prod(frame_format.shape[0 if has_one_unit else 1 :])
                groups += [slice(i, i + size) for i in range(target.start, target.stop, size)]
        return [group for group in groups if group.stop - group.start > 1]

    def prepare(self, perturbation_rank: int | None) -> list[str]:
        """Add a note for each non-square grid, whose channel axis is only a guess."""
        notes = super().prepare(perturbation_rank)
        for keys, space, frame_format, *_ in self.entries:
            if frame_format and images.is_grid(frame_format.shape) and len(space.shape or ()) > 2:
                channel_count, height, width = frame_format.shape
                if height != width:
                    notes.append(
                        f"cnn reads {spaces.format_keys(keys) or 'the observation'}, of shape "
                        f"{space.shape}, as {height} × {width} cells with {channel_count} channels"
                    )
        return notes

    def create_observation_writer(self, flat: Floats) -> Callable[[Any], None]:
        writers = {
            keys: images.create_frame_writer(space, frame_format, flat[target])
            if frame_format
            else spaces.create_observation_writer(space, flat[target])
            for keys, space, frame_format, _, target in self.entries
        }
        return writers.get(()) or spaces.create_entry_writer(self.observation_space, writers)

    def create_batch_writer(self, flat: Floats) -> observation_batches.BatchWriter:
        writers = {
            keys: observation_batches.create_row_writer(
                [images.create_frame_writer(space, frame_format, row) for row in flat[:, target]]
            )
            if frame_format
            else observation_batches.create_array_writer(space, flat[:, target])
            for keys, space, frame_format, _, target in self.entries
        }
        return observation_batches.combine_writers(self.observation_space, writers, len(flat))

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"frame_version": self.frame_version}

    def export_parameters(self, parameters: Floats) -> State:
        arrays = super().export_parameters(parameters)
        for entry in self.entries:
            if entry.frame_format:
                frame = {name: np.array(x) for name, x in entry.frame_format._asdict().items()}
                arrays |= nest_state(**{spaces.format_keys(("frame", *entry.keys)): frame})
        return arrays

    def _get_module_factory(self) -> Callable[[], Any]:
        from mpi_es.policies.modules.convolutional import ConvolutionalNetwork, JoinedNetwork

        head = self.hidden, self.bias, self.output_count
        if not self.entries[0].keys:
            return lambda: ConvolutionalNetwork(self.input_shape, *head)
        return lambda: JoinedNetwork([entry.shape for entry in self.entries], *head)
