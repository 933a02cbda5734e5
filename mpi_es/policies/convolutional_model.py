"""The policy model `cnn`: a built-in PyTorch module that reads reduced frames."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mpi_es.arrays import Floats, State, nest_state
from mpi_es.policies import images
from mpi_es.policies.module_model import ModuleModel


class ConvolutionalModel(ModuleModel):
    """The normaliser and the network see the reduced frame, not the raw observation."""

    @cached_property
    def frame_format(self) -> images.FrameFormat:
        return images.create_frame_format(self.observation_space)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.frame_format.shape

    @cached_property
    def observation_size(self) -> int:
        return math.prod(self.input_shape)

    @cached_property
    def observation_epsilon(self) -> Floats:
        return np.full(self.observation_size, np.finfo(np.float32).eps)

    @property
    def scale_group_size(self) -> int:
        """A scale per pixel would amplify rare pixels, and give a pattern no fixed contrast."""
        has_one_unit = self.observation_space.dtype in images.BYTE_DTYPES
        return math.prod(self.input_shape[0 if has_one_unit else 1 :])

    def create_observation_writer(self, flat: Floats) -> Callable[[Any], None]:
        return images.create_frame_writer(self.observation_space, self.frame_format, flat)

    def export_parameters(self, parameters: Floats) -> State:
        frame = {name: np.array(x) for name, x in self.frame_format._asdict().items()}
        return super().export_parameters(parameters) | nest_state(frame=frame)

    def _get_module_factory(self) -> Callable[[], Any]:
        from mpi_es.policies.modules.convolutional import ConvolutionalNetwork

        arguments = self.input_shape, self.hidden, self.bias, self.output_count
        return lambda: ConvolutionalNetwork(*arguments)
