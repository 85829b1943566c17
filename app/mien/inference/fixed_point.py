"""YuNet's layers in 16-bit fixed point, on C-contiguous (height, width, channels) tensors.

A vector register holds twice as many int16 values as float32 values. A result beyond the int16 range saturates.
Each layer has a multiple of LANE_COUNT outputs.
"""

from typing import NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mien.arrays import ByteArray, FloatArray
from mien.inference.convolution import Convolution, allocate_tensor, split_into_panels
from mien.inference.simd import (
    LANE_BYTES,
    LANE_COUNT,
    SHORT_VECTOR_BYTES,
    VECTOR_BYTES,
    Vector,
    add_int16_products,
    add_saturating,
    broadcast_lane,
    broadcast_short,
    compile_inline,
    get_address,
    load_shorts,
    load_vector,
    multiply_high,
    narrow_integers,
    select_maxima,
    store_shorts,
)

type ShortArray = NDArray[np.int16]

ONE = 1024  # The range is then 32. YuNet's activations stay below 12, also on noise and checkerboards.
_MIN_SHORT, _MAX_SHORT = -(2**15), 2**15 - 1
_PIXEL_SCALE = 16
_WEIGHT_SHIFT = 12  # The fractional bits of a dense layer's weights.
_TILE_PIXEL_COUNT = 4
_FILTER_BIAS_ROW, _FILTER_FLOOR_ROW = 9, 10
_TRUNCATION_BIAS = 4  # Each of a filter's nine products is rounded down.


class Unit(NamedTuple):
    """A 1x1 convolution without activation, then a 3x3 depthwise one with zero padding and an optional ReLU."""

    panels: FloatArray  # See `_build_dense_panels`.
    filters: ShortArray  # (outputs / LANE_COUNT, 11, LANE_COUNT): nine weights, biases and lower bounds.

    @classmethod
    def from_convolutions(cls, pointwise: Convolution, depthwise: Convolution) -> Self:
        # `multiply_high` takes factors up to 1/2, so the rest of each filter's gain moves to the layer before it.
        weights = depthwise.weights.reshape(-1, 9).T
        gains = np.maximum(np.abs(weights).max(axis=0), 1 / ONE) * 2**16 / _MAX_SHORT
        panels = _build_dense_panels(pointwise.weights[:, :, 0, 0] * gains[:, None], pointwise.biases * gains)
        floors = np.where(depthwise.slopes, _MIN_SHORT, 0)
        rows = _round_to_shorts(np.array([*weights / gains * 2**16, depthwise.biases * ONE + _TRUNCATION_BIAS, floors]))
        return cls(panels, rows.reshape(len(rows), -1, LANE_COUNT).swapaxes(0, 1).copy())


def build_stem_panels(convolution: Convolution) -> FloatArray:
    """Return the weights of a 3x3 convolution of an image with an odd channel count, for `apply_stem`."""
    output_count = len(convolution.weights)
    rows = convolution.weights.transpose(0, 2, 3, 1).reshape(output_count, 3, -1) * ONE / _PIXEL_SCALE
    return _build_dense_panels(np.pad(rows, ((0, 0), (0, 0), (0, 1))).reshape(output_count, -1), convolution.biases)


def _build_dense_panels(weights: NDArray[np.floating], biases: FloatArray) -> FloatArray:
    """Return (outputs / LANE_COUNT, 1 + inputs / 2, LANE_COUNT) lanes: int32 biases, then pairs of int16 weights."""
    pairs = _round_to_shorts(weights * 2**_WEIGHT_SHIFT).view(np.int32).T
    initial_sums = np.rint((biases * ONE + 0.5) * 2**_WEIGHT_SHIFT).astype(np.int32)
    return split_into_panels(np.vstack([initial_sums, pairs]).view(np.float32))


def _round_to_shorts(values: NDArray[np.floating]) -> ShortArray:
    return np.rint(values).astype(np.int16, order="C", casting="same_value")


@njit(cache=True)
def allocate_shorts(height: int, width: int, channel_count: int) -> ShortArray:
    """Return an uninitialized tensor, followed by memory for the pixels that a partial tile reads."""
    memory = allocate_tensor(1, height * width + _TILE_PIXEL_COUNT, channel_count // 2).ravel().view(np.int16)
    return memory[: height * width * channel_count].reshape(height, width, channel_count)


@njit(nogil=True, cache=True)
def apply_stem(panels: FloatArray, unit: Unit, pixels: ByteArray, height: int, width: int) -> ShortArray:
    """Apply a convolution with stride 2, a ReLU, `unit` and max pooling to `pixels`, zero-padded to `height` x `width`.

    Both are multiples of 8. The convolution's output, which is the network's largest tensor, is never stored whole.
    """
    channel_count, row_lane_count = pixels.shape[2], (panels.shape[1] - 1) // 3
    if len(pixels) > height or pixels.shape[1] > width or 2 * row_lane_count != 3 * channel_count + 1:
        raise ValueError("The shapes of the image and the layer do not agree.")
    padded = np.zeros((height + 1, (width + 2) * channel_count), np.int16)
    for y in range(len(pixels)):
        source, target = pixels[y].ravel(), padded[1 + y, channel_count:]
        for i in range(len(source)):
            target[i] = source[i] * _PIXEL_SCALE
    offsets = np.empty(3 * row_lane_count, np.intp)
    for lane in range(len(offsets)):
        offsets[lane] = lane // row_lane_count * padded.strides[0] + lane % row_lane_count * LANE_BYTES
    row = allocate_shorts(1, width // 2, len(panels) * LANE_COUNT)
    window, output = _allocate_unit_buffers(unit, height // 2, row.shape[1], row.shape[2], True)
    for y in range(height // 2):
        _multiply_row(panels, padded[2 * y], channel_count * LANE_BYTES, offsets, row[0], row.shape[1], 0)
        _push_row(unit, row[0], y, height // 2, window, output)
    return output


@njit(nogil=True, cache=True)
def apply_unit(unit: Unit, tensor: ShortArray, is_pooled: bool) -> ShortArray:
    """`tensor` is from `allocate_shorts`. With `is_pooled`, return the maximum of each 2x2 block of the output."""
    window, output = _allocate_unit_buffers(unit, len(tensor), tensor.shape[1], tensor.shape[2], is_pooled)
    for y in range(len(tensor)):
        _push_row(unit, tensor[y], y, len(tensor), window, output)
    return output


@njit(nogil=True, cache=True)
def pool_maxima(tensor: ShortArray) -> ShortArray:
    """Return the maximum of each 2x2 block."""
    output = allocate_shorts(len(tensor) // 2, tensor.shape[1] // 2, tensor.shape[2])
    for y in range(len(output)):
        _pool_rows(tensor[2 * y], tensor[2 * y + 1], output[y])
    return output


@njit(nogil=True, cache=True)
def add_upsampled(tensor: ShortArray, coarse: ShortArray) -> None:
    """Add each pixel of `coarse` to a 2x2 block of `tensor`."""
    if tensor.shape != (2 * len(coarse), 2 * coarse.shape[1], coarse.shape[2]):
        raise ValueError("The shapes of the tensors do not agree.")
    for y in range(len(tensor)):
        for x in range(tensor.shape[1]):
            source = get_address(coarse, y // 2) + x // 2 * coarse.strides[1]
            target = get_address(tensor, y) + x * tensor.strides[1]
            for offset in range(0, tensor.strides[1], SHORT_VECTOR_BYTES):
                store_shorts(
                    target + offset, add_saturating(load_shorts(target + offset), load_shorts(source + offset))
                )


@njit(cache=True)
def _allocate_unit_buffers(
    unit: Unit, height: int, width: int, input_count: int, is_pooled: bool
) -> tuple[ShortArray, ShortArray]:
    """The window holds three padded rows of the 1x1 convolution's output, a row of zeros, and two rows to pool."""
    if input_count != 2 * (unit.panels.shape[1] - 1) or (is_pooled and (height | width) % 2):
        raise ValueError("The shapes of the tensor and the layer do not agree.")
    window = allocate_shorts(6, width + 2, len(unit.panels) * LANE_COUNT)
    window.ravel()[: 4 * window[0].size] = 0
    return window, allocate_shorts(height >> is_pooled, width >> is_pooled, window.shape[2])


@njit(cache=True, _nrt=False)  # type: ignore[call-overload]
def _push_row(unit: Unit, row: ShortArray, y: int, height: int, window: ShortArray, output: ShortArray) -> None:
    """Take input row `y`, and write the rows of `output` that it completes. The window stays in the cache."""
    _multiply_row(unit.panels, row, row.strides[0], None, window[y % 3, 1:], len(row), _MIN_SHORT)
    for center in range(max(y - 1, 0), y + (y == height - 1)):
        upper = get_address(window, (center - 1) % 3 if center else 3)
        lower = get_address(window, (center + 1) % 3 if center + 1 < height else 3)
        target = output[center] if len(output) == height else window[4 + center % 2, 2:]
        _filter_row(unit.filters, (upper, get_address(window, center % 3), lower), target)
        if len(output) < height and center % 2:
            _pool_rows(window[4, 2:], target, output[center // 2])


@compile_inline
def _multiply_row(
    panels: FloatArray,
    row: ShortArray,
    pixel_bytes: int,
    offsets: NDArray[np.intp] | None,
    output: ShortArray,
    width: int,
    floor: int,
) -> None:
    """`offsets` gives the position of each pair of a pixel's inputs, in bytes, unless they are consecutive."""
    output_bytes = output.strides[0]
    for panel in range(len(panels)):
        for x in range(0, width, _TILE_PIXEL_COUNT):
            weight_address, pixel = get_address(panels, panel), get_address(row, 0) + x * pixel_bytes
            s0 = s1 = s2 = s3 = load_vector(weight_address)
            for lane in range(panels.shape[1] - 1):
                weights = load_vector(weight_address + (1 + lane) * VECTOR_BYTES)
                address = pixel + (lane * LANE_BYTES if offsets is None else offsets[lane])
                s0 = add_int16_products(s0, broadcast_lane(address), weights)
                s1 = add_int16_products(s1, broadcast_lane(address + pixel_bytes), weights)
                s2 = add_int16_products(s2, broadcast_lane(address + 2 * pixel_bytes), weights)
                s3 = add_int16_products(s3, broadcast_lane(address + 3 * pixel_bytes), weights)
            target = get_address(output, x) + panel * SHORT_VECTOR_BYTES
            _store_sums(target, s0, floor)
            if x + 1 < width:
                _store_sums(target + output_bytes, s1, floor)
            if x + 2 < width:
                _store_sums(target + 2 * output_bytes, s2, floor)
            if x + 3 < width:
                _store_sums(target + 3 * output_bytes, s3, floor)


@compile_inline
def _store_sums(address: int, sums: Vector, floor: int) -> None:
    store_shorts(address, select_maxima(narrow_integers(sums, _WEIGHT_SHIFT), broadcast_short(floor)))


@compile_inline
def _filter_row(filters: ShortArray, rows: tuple[int, int, int], output: ShortArray) -> None:
    """`rows` are the addresses of three input rows, each with a pixel of padding at both ends."""
    step = output.strides[0]
    for panel in range(len(filters)):
        address = get_address(filters, panel)
        upper, middle, lower = _load_triple(address, 0), _load_triple(address, 3), _load_triple(address, 6)
        biases = load_shorts(address + _FILTER_BIAS_ROW * SHORT_VECTOR_BYTES)
        floors = load_shorts(address + _FILTER_FLOOR_ROW * SHORT_VECTOR_BYTES)
        for x in range(len(output)):
            offset = x * step + panel * SHORT_VECTOR_BYTES
            sums = _add_triple(biases, rows[0] + offset, step, upper)
            sums = _add_triple(sums, rows[1] + offset, step, middle)
            sums = _add_triple(sums, rows[2] + offset, step, lower)
            store_shorts(get_address(output, 0) + offset, select_maxima(sums, floors))


@compile_inline
def _load_triple(address: int, index: int) -> tuple[Vector, Vector, Vector]:
    start = address + index * SHORT_VECTOR_BYTES
    return load_shorts(start), load_shorts(start + SHORT_VECTOR_BYTES), load_shorts(start + 2 * SHORT_VECTOR_BYTES)


@compile_inline
def _add_triple(sums: Vector, address: int, step: int, weights: tuple[Vector, Vector, Vector]) -> Vector:
    sums = add_saturating(sums, multiply_high(load_shorts(address), weights[0]))
    sums = add_saturating(sums, multiply_high(load_shorts(address + step), weights[1]))
    return add_saturating(sums, multiply_high(load_shorts(address + 2 * step), weights[2]))


@compile_inline
def _pool_rows(upper: ShortArray, lower: ShortArray, output: ShortArray) -> None:
    step = output.strides[0]
    for x in range(len(output)):
        for offset in range(0, step, SHORT_VECTOR_BYTES):
            first, second = get_address(upper, 2 * x) + offset, get_address(lower, 2 * x) + offset
            left = select_maxima(load_shorts(first), load_shorts(second))
            right = select_maxima(load_shorts(first + step), load_shorts(second + step))
            store_shorts(get_address(output, x) + offset, select_maxima(left, right))
