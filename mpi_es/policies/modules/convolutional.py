"""The network of `--policy cnn`."""

import itertools
import math

import torch
from torch import Tensor, nn

from mpi_es.policies.images import is_grid

# (channels, kernel side, stride) of each convolution. DQN's first one, of side 8 and stride 4,
# equals one of side 2 on patches of 4 × 4 pixels, which is twice as fast with a kernel per member.
PATCH_SIDE = 4
IMAGE_LAYERS = ((32, 2, 1), (64, 4, 2), (64, 3, 1))
GRID_LAYERS = ((16, 3, 1),)  # MinAtar's
STACKED_FRAME_COUNT = 4
OUTPUT_GAIN = 4  # a sigma that suits the hidden layers would barely move a continuous action


class ConvolutionalNetwork(nn.Module):
    """A frame with a single channel is stacked with the previous ones, which are the state."""

    def __init__(
        self, frame_shape: tuple[int, ...], hidden: tuple[int, ...], bias: bool, output_count: int
    ) -> None:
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
        layers.append(nn.Flatten())
        sizes = channel_count * math.prod(sides), *hidden, output_count
        for input_count, width in itertools.pairwise(sizes):
            layers += [nn.Linear(input_count, width, bias), nn.ReLU()]
        self.layers = nn.Sequential(*layers[:-1])
        # Activations keep the unit variance of the inputs, so one sigma suits every layer.
        for name, parameter in self.named_parameters():
            if name.endswith("weight") and not name.startswith(f"layers.{len(self.layers) - 1}."):
                nn.init.kaiming_normal_(parameter, nonlinearity="relu")
            else:
                nn.init.zeros_(parameter)

    def forward(self, frame: Tensor, state: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        channel_count, height, width = self._patch_shape
        frame = frame[:, :, : height * self._patch_side, : width * self._patch_side]
        patches = nn.functional.pixel_unshuffle(frame, self._patch_side)
        if state is None:
            return OUTPUT_GAIN * self.layers(patches)
        previous = state.reshape(-1, self.state_size // (height * width), height, width)
        stack = torch.cat((previous, patches), dim=1)
        return OUTPUT_GAIN * self.layers(stack), stack[:, channel_count:].flatten(1)
