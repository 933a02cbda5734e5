"""The forward pass of a dense network for a block of members that share no weights."""

import numpy as np

from mpi_es.arrays import Float32s, Ints
from mpi_es.jit import jitable, kernel


class DenseBlock:
    """Stores one column per member, so that SIMD lanes span members however narrow a layer is."""

    def __init__(
        self, members: np.ndarray, layer_sizes: tuple[int, ...], has_bias: bool, state_size: int
    ) -> None:
        """`members` has one parameter vector per row. `state_size` is that of an `rnn`, or 0."""
        self._architecture = np.array(layer_sizes), has_bias, state_size
        self._parameters = np.ascontiguousarray(members.T, np.float32)
        self._activations = np.zeros((sum(layer_sizes), len(members)), np.float32)
        self._outputs = np.zeros((len(members), layer_sizes[-1]), np.float32)
        self._columns = np.arange(len(members))  # of the rows that are kept

    def compute_outputs(self, inputs: Float32s) -> Float32s:
        arrays = self._parameters, self._activations, self._columns, inputs, self._outputs
        _forward_kernel(*self._architecture, *arrays)
        return self._outputs

    def keep_rows(self, is_kept: np.ndarray) -> None:
        """Copying the parameters costs several steps, so it waits until half of them are unused."""
        self._columns = columns = self._columns[is_kept]
        self._outputs = self._outputs[: len(columns)]
        if 2 * len(columns) <= self._parameters.shape[1]:
            self._parameters = self._parameters.take(columns, axis=1)
            self._activations = self._activations.take(columns, axis=1)
            self._columns = np.arange(len(columns))


def _run_forward_pass(
    sizes: Ints,
    has_bias: bool,
    state_size: int,
    parameters: Float32s,
    activations: Float32s,
    columns: Ints,
    inputs: Float32s,
    outputs: Float32s,
) -> None:
    """The rows of `activations` are laid out as in `NetworkState`."""
    for row in range(len(columns)):
        for i in range(inputs.shape[1]):
            activations[state_size + i, columns[row]] = inputs[row, i]
    offset, parameter_offset = 0, 0
    for layer in range(1, len(sizes)):
        x = activations[offset : offset + sizes[layer - 1]]
        offset += len(x)
        y = activations[offset : offset + sizes[layer]]
        _apply_affine(parameters[parameter_offset:], has_bias, x, y)
        parameter_offset += (len(x) + has_bias) * len(y)
        if layer < len(sizes) - 1:
            _apply_tanh(y)
    for i in range(state_size):
        for k in range(activations.shape[1]):
            activations[i, k] = activations[sizes[0] + i, k]
    for row in range(len(columns)):
        for j in range(outputs.shape[1]):
            outputs[row, j] = activations[offset + j, columns[row]]


_forward_kernel = kernel(_run_forward_pass, allocates=False)


@jitable
def _apply_affine(parameters: Float32s, has_bias: bool, x: Float32s, y: Float32s) -> None:
    """Compute y = xW + b in each column, where `parameters` holds W and then b."""
    row_count, width, column_count = len(x), len(y), np.uint64(x.shape[1])
    for j in range(width):
        for k in range(column_count):
            y[j, k] = parameters[row_count * width + j, k] if has_bias else 0.0
    unrolled_count = row_count - row_count % 4
    for i in range(0, unrolled_count, 4):  # unrolling saves 3/4 of the stores
        a, b, c, d = x[i], x[i + 1], x[i + 2], x[i + 3]
        for j in range(width):
            index, total = i * width + j, y[j]
            p, q = parameters[index], parameters[index + width]
            r, s = parameters[index + 2 * width], parameters[index + 3 * width]
            for k in range(column_count):
                total[k] += (a[k] * p[k] + b[k] * q[k]) + (c[k] * r[k] + d[k] * s[k])
    for i in range(unrolled_count, row_count):
        for j in range(width):
            for k in range(column_count):
                y[j, k] += x[i, k] * parameters[i * width + j, k]


@jitable
def _apply_tanh(values: Float32s) -> None:
    """Apply tanh 2x = 2t / (1 + t²), where t is the [7/6] Padé approximant of tanh x.

    The error is below 1e-6. The constants are float32, or Numba would compute in float64.
    """
    f = np.float32
    for j in range(len(values)):
        for k in range(np.uint64(values.shape[1])):
            x = min(max(f(0.5) * values[j, k], f(-4.9)), f(4.9))
            square = x * x
            p = x * (f(135135) + square * (f(17325) + square * (f(378) + square)))
            q = f(135135) + square * (f(62370) + square * (f(3150) + square * f(28)))
            values[j, k] = f(2) * p * q / (p * p + q * q)
