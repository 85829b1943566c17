"""The layers of depthwise separable networks, such as SFace, on (height, width, channels) float32 tensors.

Each layer has a multiple of LANE_COUNT outputs, and ends in a PReLU with a ceiling: a slope of 0 is a ReLU, and 1 is no
activation. Every tensor must be C-contiguous.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numba import njit, uint64

from mien.arrays import FloatArray
from mien.inference.simd import (
    LANE_BYTES,
    LANE_COUNT,
    VECTOR_BYTES,
    Vector,
    add_int16_products,
    add_product,
    apply_prelu,
    broadcast_lane,
    compile_inline,
    get_address,
    load_vector,
    multiply_lanes,
    scale_integers,
    select_minima,
    store_vector,
    sum_lanes,
)

# Both operands of an int16 dot product are scaled to this norm. By the Cauchy-Schwarz inequality, it cannot overflow.
_INT16_NORM = 32_000.0
_MIN_SQUARED_NORM = 1e-30
_TILE_PIXEL_COUNT = 6  # Their accumulators take 12 of AVX2's 16 registers.
_UNROLLED_LANE_COUNT = 2
_PATCH_ROW_SIZE, _PATCH_SIZE = 9, 28
_BLOCK_BYTES = 1 << 17  # The inputs that stay in the L2 cache while every panel of weights is applied to them.


class Convolution(NamedTuple):
    """A layer as ONNX stores it."""

    weights: FloatArray  # (outputs, inputs, height, width)
    biases: FloatArray  # (outputs,)
    slopes: FloatArray  # (outputs,)
    stride: int = 1
    ceiling: float = math.inf  # Of the activation.
    is_residual: bool = False  # An earlier tensor is added to the output.


class PointwiseLayer(NamedTuple):
    """A 1x1 convolution. On the result of `extract_patches` or on one flattened pixel, it is any dense layer."""

    panels: FloatArray  # (outputs / LANE_COUNT, input lanes, LANE_COUNT). A lane may be two int16 values.
    parameters: FloatArray  # (outputs / LANE_COUNT, 5, LANE_COUNT): initial sums, biases, scales, slopes, ceilings.
    uses_int16: bool

    @classmethod
    def from_convolution(cls, convolution: Convolution, *, uses_int16: bool = False) -> Self:
        """With `uses_int16`, x86 does more products per cycle, at a relative error of about 1e-5 * sqrt(inputs)."""
        weights, biases, slopes = convolution[:3]
        weights = weights.transpose(0, 2, 3, 1).reshape(len(weights), -1).astype(np.float32, order="C")
        weights = np.pad(weights, ((0, 0), (0, weights.shape[1] % _UNROLLED_LANE_COUNT)))
        initial_sums, scales = biases, np.ones_like(biases)
        if uses_int16:
            (weights, scales), initial_sums = _quantize_rows(weights), np.zeros_like(biases)
        parameters = np.array(
            [initial_sums, biases, scales, slopes, np.full_like(slopes, convolution.ceiling)], np.float32
        )
        return cls(split_into_panels(weights.T), split_into_panels(parameters), uses_int16)


class DepthwiseLayer(NamedTuple):
    """A 3x3 convolution of each channel by itself, with zero padding."""

    panels: FloatArray  # (channels / LANE_COUNT, 12, LANE_COUNT): nine weights, biases, slopes and ceilings.
    stride: int

    @classmethod
    def from_convolution(cls, convolution: Convolution) -> Self:
        weights, biases, slopes, stride, ceiling, _ = convolution
        rows = np.array([*weights.reshape(-1, 9).T, biases, slopes, np.full_like(slopes, ceiling)], np.float32)
        return cls(split_into_panels(rows), stride)


def split_into_panels(matrix: FloatArray) -> FloatArray:
    """Convert (rows, outputs) to (outputs / LANE_COUNT, rows, LANE_COUNT)."""
    panels = allocate_tensor(matrix.shape[1] // LANE_COUNT, len(matrix), LANE_COUNT)
    panels[:] = matrix.reshape(len(matrix), -1, LANE_COUNT).swapaxes(0, 1)
    return panels


@njit(cache=True)
def allocate_tensor(height: int, width: int, channel_count: int) -> FloatArray:
    """Return an uninitialized tensor in which no vector straddles a cache line."""
    size = height * width * channel_count
    memory = np.empty(size + LANE_COUNT, np.float32)
    start = -np.intp(memory.ctypes.data) % VECTOR_BYTES // LANE_BYTES
    return memory[start : start + size].reshape(height, width, channel_count)


@njit(nogil=True, cache=True)
def apply_pointwise(layer: PointwiseLayer, tensor: FloatArray) -> FloatArray:
    output = allocate_tensor(tensor.shape[0], tensor.shape[1], len(layer.panels) * LANE_COUNT)
    write_pointwise(layer, tensor, output)
    return output


@njit(nogil=True, cache=True)
def write_pointwise(layer: PointwiseLayer, tensor: FloatArray, output: FloatArray) -> None:
    rows, output_rows = tensor.reshape(-1, tensor.shape[2]), output.reshape(-1, len(layer.panels) * LANE_COUNT)
    if layer.uses_int16:
        quantized, scales = _quantize_rows(rows)
        _multiply_rows(quantized, scales, layer.panels, layer.parameters, output_rows)
    else:
        _multiply_rows(rows, None, layer.panels, layer.parameters, output_rows)


@njit(nogil=True, cache=True)
def apply_depthwise(layer: DepthwiseLayer, tensor: FloatArray, first_row: int, row_count: int) -> FloatArray:
    """Return `row_count` rows of the output, from `first_row` on."""
    output = allocate_tensor(row_count, -(-tensor.shape[1] // layer.stride), tensor.shape[2])
    _filter_channels(tensor, np.zeros(tensor.shape[1:], np.float32), layer.panels, layer.stride, first_row, output)
    return output


@njit(nogil=True, cache=True)
def extract_patches(image: FloatArray, stride: int) -> FloatArray:
    """Return each 3x3 patch that lies inside the RGB `image`, as 27 values and a zero."""
    height, width = (len(image) - 3) // stride + 1, (image.shape[1] - 3) // stride + 1
    rows = image.reshape(len(image), -1)
    patches = np.zeros((height, width * _PATCH_SIZE), np.float32)
    for y in range(height):
        for patch_row in range(3):
            source, target = rows[y * stride + patch_row], patches[y, patch_row * _PATCH_ROW_SIZE :]
            for x in range(width):
                for i in range(_PATCH_ROW_SIZE):
                    target[uint64(x * _PATCH_SIZE + i)] = source[uint64(3 * x * stride + i)]
    return patches.reshape(height, width, _PATCH_SIZE)


@njit(nogil=True, cache=True, error_model="numpy")
def _quantize_rows(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the rows as lanes of two int16 values, and the scale of each row."""
    if rows.shape[1] % LANE_COUNT:
        raise ValueError("A layer with int16 weights must have a multiple of LANE_COUNT inputs.")
    quantized, scales = np.empty(rows.shape, np.int16), np.empty(len(rows), np.float32)
    for row in range(len(rows)):
        address = get_address(rows, row)
        squares = multiply_lanes(load_vector(address), load_vector(address))
        for offset in range(VECTOR_BYTES, rows.strides[0], VECTOR_BYTES):
            squares = add_product(squares, load_vector(address + offset), load_vector(address + offset))
        scales[row] = math.sqrt(sum_lanes(squares) + np.float32(_MIN_SQUARED_NORM)) / np.float32(_INT16_NORM)
        factor = np.float32(1) / scales[row]
        for i in range(rows.shape[1]):
            quantized[row, i] = np.int32(np.rint(rows[row, i] * factor))
    return quantized.view(np.float32), scales


@njit(nogil=True, cache=True)
def _multiply_rows(
    rows: FloatArray, scales: FloatArray | None, panels: FloatArray, parameters: FloatArray, output: FloatArray
) -> None:
    """With `scales`, each lane of `rows` and `panels` is two int16 values. numba compiles each case separately."""
    row_count, lane_count = rows.shape
    if lane_count != panels.shape[1] or lane_count % _UNROLLED_LANE_COUNT or len(output) != row_count:
        raise ValueError("The shapes of the tensor, the layer and the output do not agree.")
    tile_bytes, last_row = _TILE_PIXEL_COUNT * max(rows.strides[0], output.strides[0]), row_count - 1
    block_rows = _TILE_PIXEL_COUNT * max(1, _BLOCK_BYTES // tile_bytes)
    for block_start in range(0, row_count, block_rows):
        for panel in range(len(panels)):
            weight_address, parameter_address = get_address(panels, panel), get_address(parameters, panel)
            for r0 in range(block_start, min(block_start + block_rows, row_count), _TILE_PIXEL_COUNT):
                r1, r2, r3 = min(r0 + 1, last_row), min(r0 + 2, last_row), min(r0 + 3, last_row)
                r4, r5 = min(r0 + 4, last_row), min(r0 + 5, last_row)  # The last tile repeats the last row.
                s0 = s1 = s2 = s3 = s4 = s5 = load_vector(parameter_address)
                for group in range(lane_count // _UNROLLED_LANE_COUNT):
                    for lane in range(group * _UNROLLED_LANE_COUNT, (group + 1) * _UNROLLED_LANE_COUNT):
                        weights, offset = load_vector(weight_address + lane * VECTOR_BYTES), lane * LANE_BYTES
                        s0 = _accumulate_lane(s0, get_address(rows, r0) + offset, weights, scales)
                        s1 = _accumulate_lane(s1, get_address(rows, r1) + offset, weights, scales)
                        s2 = _accumulate_lane(s2, get_address(rows, r2) + offset, weights, scales)
                        s3 = _accumulate_lane(s3, get_address(rows, r3) + offset, weights, scales)
                        s4 = _accumulate_lane(s4, get_address(rows, r4) + offset, weights, scales)
                        s5 = _accumulate_lane(s5, get_address(rows, r5) + offset, weights, scales)
                _store_sums(output, r0, panel, s0, parameter_address, scales)
                _store_sums(output, r1, panel, s1, parameter_address, scales)
                _store_sums(output, r2, panel, s2, parameter_address, scales)
                _store_sums(output, r3, panel, s3, parameter_address, scales)
                _store_sums(output, r4, panel, s4, parameter_address, scales)
                _store_sums(output, r5, panel, s5, parameter_address, scales)


@compile_inline
def _accumulate_lane(sums: Vector, address: int, weights: Vector, scales: FloatArray | None) -> Vector:
    if scales is None:
        return add_product(sums, broadcast_lane(address), weights)
    return add_int16_products(sums, broadcast_lane(address), weights)


@compile_inline
def _store_sums(
    output: FloatArray, row: int, panel: int, sums: Vector, parameter_address: int, scales: FloatArray | None
) -> None:
    if scales is not None:
        sums = scale_integers(sums, load_vector(parameter_address + 2 * VECTOR_BYTES))
        biases = load_vector(parameter_address + VECTOR_BYTES)
        sums = add_product(biases, sums, broadcast_lane(get_address(scales, row)))
    store_vector(
        get_address(output, row) + panel * VECTOR_BYTES, _apply_activation(sums, parameter_address + 3 * VECTOR_BYTES)
    )


@compile_inline
def _apply_activation(sums: Vector, slope_address: int) -> Vector:
    """The ceilings follow the slopes."""
    return select_minima(apply_prelu(sums, load_vector(slope_address)), load_vector(slope_address + VECTOR_BYTES))


@njit(nogil=True, cache=True)
def _filter_channels(
    tensor: FloatArray, padding: FloatArray, panels: FloatArray, stride: int, first_row: int, output: FloatArray
) -> None:
    """`padding` is a row of zeros. `output` receives the rows from `first_row` on."""
    height, width, channel_count = tensor.shape
    if channel_count != len(panels) * LANE_COUNT or not 0 <= first_row <= -(-height // stride) - len(output):
        raise ValueError("The shapes of the tensor, the layer and the output do not agree.")
    pixel_bytes = channel_count * LANE_BYTES
    for output_y in range(len(output)):
        y = (first_row + output_y) * stride
        upper = get_address(tensor, y - 1) if y else get_address(padding, 0)
        lower = get_address(tensor, y + 1) if y + 1 < height else get_address(padding, 0)
        rows, output_address = (upper, get_address(tensor, y), lower), get_address(output, output_y)
        for x in range(0, width, stride):
            for panel in range(len(panels)):
                weights, offset = get_address(panels, panel), x * pixel_bytes + panel * VECTOR_BYTES
                sums = _add_column(load_vector(weights + 9 * VECTOR_BYTES), rows, offset, weights + VECTOR_BYTES)
                if x:
                    sums = _add_column(sums, rows, offset - pixel_bytes, weights)
                if x + 1 < width:
                    sums = _add_column(sums, rows, offset + pixel_bytes, weights + 2 * VECTOR_BYTES)
                store_vector(output_address, _apply_activation(sums, weights + 10 * VECTOR_BYTES))
                output_address += VECTOR_BYTES


@compile_inline
def _add_column(sums: Vector, row_addresses: tuple[int, int, int], offset: int, weight_address: int) -> Vector:
    for row in range(3):
        weights = load_vector(weight_address + 3 * row * VECTOR_BYTES)
        sums = add_product(sums, load_vector(row_addresses[row] + offset), weights)
    return sums
