"""The networks of `--policy cnn`."""

import itertools
import math

import torch
from torch import Tensor, nn

from mpi_es.policies.images import is_grid

# (channels, kernel side, stride) of each convolution. DQN's first one, of side 8 and stride 4,
# equals one of side 2 on patches of 4 × 4 pixels, which is twice as fast with a kernel per member.
PATCH_SIDE = 4
IMAGE_LAYERS = ((32, 2, 1), (64, 4, 2), (64, 3, 1))
GRID_LAYERS = ((16, 3, 1),)  # the layer of MinAtar's network
STACKED_FRAME_COUNT = 4
OUTPUT_GAIN = 4  # a sigma that suits the hidden layers would barely move a continuous action


class FrameEncoder(nn.Module):
    """Convolves a frame. A single-channel one is stacked with its predecessors, the state."""

    def __init__(self, frame_shape: tuple[int, ...], bias: bool) -> None:
        super().__init__()
        is_image = not is_grid(frame_shape)
        self._patch_side = PATCH_SIDE if is_image else 1
        channel_count = frame_shape[0] * self._patch_side**2
        sides = [length // self._patch_side for length in frame_shape[1:]]
        frame_count = STACKED_FRAME_COUNT if frame_shape[0] == 1 else 1
        self.state_size = (frame_count - 1) * channel_count * math.prod(sides)
        self._patch_shape, channel_count = (channel_count, *sides), frame_count * channel_count
        layers: list[nn.Module] = []
        for width, side, stride in IMAGE_LAYERS if is_image else GRID_LAYERS:
            side = min(side, *sides)
            layers += [nn.Conv2d(channel_count, width, side, stride, bias=bias), nn.ReLU()]
            channel_count, sides = width, [(length - side) // stride + 1 for length in sides]
        self.layers = nn.Sequential(*layers, nn.Flatten())
        self.feature_count = channel_count * math.prod(sides)

    def encode_frame(self, frame: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor | None]:
        channel_count, height, width = self._patch_shape
        frame = frame[:, :, : height * self._patch_side, : width * self._patch_side]
        patches = nn.functional.pixel_unshuffle(frame, self._patch_side)
        if state is None:
            return self.layers(patches), None
        previous = state.reshape(-1, self.state_size // (height * width), height, width)
        stack = torch.cat((previous, patches), dim=1)
        return self.layers(stack), stack[:, channel_count:].flatten(1)


class ConvolutionalNetwork(FrameEncoder):
    """The network for a Box observation. In `layers`, dense layers follow the convolutions."""

    def __init__(
        self, frame_shape: tuple[int, ...], hidden: tuple[int, ...], bias: bool, output_count: int
    ) -> None:
        super().__init__(frame_shape, bias)
        self.layers.extend(_create_dense_layers((self.feature_count, *hidden, output_count), bias))
        _initialize_parameters(self, self.layers[-1])

    def forward(self, frame: Tensor, state: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        outputs, state = self.encode_frame(frame, state)
        return OUTPUT_GAIN * outputs if state is None else (OUTPUT_GAIN * outputs, state)


class JoinedNetwork(nn.Module):
    """The network for a flat input of frames and vectors. Each frame has its own convolutions.

    The dense layers read the frames' features, followed by the vectors.
    """

    def __init__(
        self, shapes: list[tuple[int, ...]], hidden: tuple[int, ...], bias: bool, output_count: int
    ) -> None:
        super().__init__()
        self._shapes = shapes
        encoders = [FrameEncoder(shape, bias) for shape in shapes if len(shape) > 1]
        self.encoders = nn.ModuleList(encoders)
        self.state_size = sum(encoder.state_size for encoder in encoders)
        feature_count = sum(encoder.feature_count for encoder in encoders)
        vector_size = sum(shape[0] for shape in shapes if len(shape) == 1)
        # A few vector entries among thousands of features would have almost no effect. With this
        # gain, both groups contribute a similar variance to the next layer.
        self._vector_gain = math.sqrt(feature_count / max(vector_size, 1) / 2)
        sizes = feature_count + vector_size, *hidden, output_count
        self.layers = _create_dense_layers(sizes, bias)
        _initialize_parameters(self, self.layers[-1])

    def forward(
        self, inputs: Tensor, state: Tensor | None = None
    ) -> Tensor | tuple[Tensor, Tensor]:
        parts = inputs.split([math.prod(shape) for shape in self._shapes], dim=1)
        entries = [x.reshape(-1, *shape) for x, shape in zip(parts, self._shapes, strict=True)]
        frames = [entry for entry in entries if entry.ndim > 2]
        features, states, start_index = [], [], 0
        for encoder, frame in zip(self.encoders, frames, strict=True):
            assert isinstance(encoder, FrameEncoder)
            previous = None
            if state is not None and encoder.state_size:
                previous = state[:, start_index : start_index + encoder.state_size]
                start_index += encoder.state_size
            encoded, next_state = encoder.encode_frame(frame, previous)
            features.append(encoded)
            if next_state is not None:
                states.append(next_state)
        features += [self._vector_gain * entry for entry in entries if entry.ndim == 2]
        outputs = OUTPUT_GAIN * self.layers(torch.cat(features, dim=1))
        return (outputs, torch.cat(states, dim=1)) if states else outputs


def _create_dense_layers(sizes: tuple[int, ...], bias: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for input_count, width in itertools.pairwise(sizes):
        layers += [nn.Linear(input_count, width, bias), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def _initialize_parameters(network: nn.Module, output_layer: nn.Module) -> None:
    """Initialize the layers to keep their inputs' unit variance, so one sigma suits them all."""
    for name, parameter in network.named_parameters():
        if name.endswith("weight") and parameter is not output_layer.weight:
            nn.init.kaiming_normal_(parameter, nonlinearity="relu")
        else:
            nn.init.zeros_(parameter)
