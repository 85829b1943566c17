"""Downsampling and bilinear warping, bit-identical to OpenCV 4.

Stored templates depend on this fixed-point rounding, which OpenCV 5's `warpAffine` does not have. One image needs about
a dozen small warps, for which OpenCV's call overhead also exceeds the computation.
Images here are (height, width * channel_count), C-contiguous.
"""

from typing import Any

import numpy as np
from numba import int32, njit, uint8, uint16, uint32, uint64
from numpy.typing import NDArray

from mien.inference.simd import compile_inline, get_address, load_uint16, load_uint32

# A 32-bit integer. numba widens every sum to 64 bits, and casting it back doubles the number of SIMD lanes.
type _Int32 = Any

_COORDINATE_SCALE = 1024  # Coordinates are summed in units of 1/1024 pixel,
_SUBPIXEL_BITS = 5  # then rounded to 1/32 pixel.
_SUBPIXEL_COUNT = 1 << _SUBPIXEL_BITS
_NEIGHBOR_COUNT = 4
_VECTOR_PIXEL_COUNT = 8  # Rows are computed to a multiple of it, since a scalar remainder is slow.
_MAX_FIXED_POINT = 2.0**29  # Far outside any image. The sum of two such coordinates fits in 32 bits.


@njit(nogil=True, cache=True)
def downsample_2x(pixels: NDArray[np.uint8], channel_count: int) -> NDArray[np.uint8]:
    """Return the mean of each 2x2 block. An odd last row or column is dropped."""
    width = pixels.shape[1] // channel_count // 2
    output = np.empty((len(pixels) // 2, width * channel_count), np.uint8)
    for y in range(len(output)):
        upper_row, lower_row, output_row = pixels[2 * y], pixels[2 * y + 1], output[y]
        if channel_count == 1:  # The loops vectorize only with constant strides.
            _downsample_row(upper_row, lower_row, output_row, 1)
        else:
            _downsample_row(upper_row, lower_row, output_row, 3)
    return output


@njit(inline="always")
def _downsample_row(
    upper_row: NDArray[np.uint8], lower_row: NDArray[np.uint8], output_row: NDArray[np.uint8], channel_count: int
) -> None:
    for x in range(len(output_row) // channel_count):
        for channel in range(channel_count):
            left, right = 2 * x * channel_count + channel, (2 * x + 1) * channel_count + channel
            total = uint16(upper_row[left] + upper_row[right] + lower_row[left] + lower_row[right])
            output_row[x * channel_count + channel] = uint8(uint16(total + 2) >> 2)


@njit(nogil=True, cache=True)
def warp_bilinear(
    pixels: NDArray[np.uint8],
    channel_count: int,
    origin: complex,
    step: complex,
    width: int,
    height: int,
    has_black_border: bool,
) -> NDArray[np.uint8]:
    """Return (height, width * channel_count) pixels, of which (x, y) is `pixels` at `origin + step * (x + yj)`.

    Samples outside `pixels` are 0 if `has_black_border`, and otherwise replicate its edge.
    """
    if step.imag == 0 and channel_count == 1 and min(pixels.shape) > 1:
        return _resize_gray(pixels, origin, step.real, width, height, has_black_border)
    output = np.empty((height, width * channel_count), np.uint8)
    row_count, column_count = len(pixels), pixels.shape[1] // channel_count
    strides = int32(pixels.shape[1]), int32(channel_count)
    padded_width = width + -width % _VECTOR_PIXEL_COUNT
    x_offsets, y_offsets = np.empty(padded_width, np.int32), np.empty(padded_width, np.int32)
    for x in range(padded_width):
        x_offsets[x], y_offsets[x] = _convert_to_fixed_point(step.real * x), _convert_to_fixed_point(step.imag * x)
    indices, weights = np.empty(padded_width, np.uint32), np.empty(padded_width, np.uint32)  # Four weights of a byte.
    neighbors = np.empty((_NEIGHBOR_COUNT, padded_width), np.uint32)
    # Separate loops, so that all but the gather vectorize.
    for y in range(height if width else 0):
        row_x = _convert_to_fixed_point(origin.real - step.imag * y)
        row_y = _convert_to_fixed_point(origin.imag + step.real * y)
        if _is_interior(row_x, x_offsets[-1], column_count) and _is_interior(row_y, y_offsets[-1], row_count):
            for x in range(padded_width):
                left, x_weights = _compute_interior_weights(int32(row_x + x_offsets[x]))
                top, y_weights = _compute_interior_weights(int32(row_y + y_offsets[x]))
                indices[x], weights[x] = top * strides[0] + left * strides[1], x_weights | y_weights << 16
        else:
            for x in range(padded_width):
                left, x_weights = _compute_axis_weights(int32(row_x + x_offsets[x]), column_count, has_black_border)
                top, y_weights = _compute_axis_weights(int32(row_y + y_offsets[x]), row_count, has_black_border)
                indices[x], weights[x] = top * strides[0] + left * strides[1], x_weights | y_weights << 16
        _gather_neighbors(pixels, channel_count, indices, neighbors)
        for channel in range(channel_count):
            for x in range(padded_width):
                neighbors[channel, x] = _interpolate_neighbors(neighbors[channel, x], weights[x])
        if channel_count == 1:  # The loops vectorize only with constant strides.
            for x in range(width):
                output[y, x] = neighbors[0, x]
        else:
            for x in range(width):
                for channel in range(3):
                    output[y, uint64(3 * x + channel)] = neighbors[channel, x]
    return output


@compile_inline
def _gather_neighbors(
    pixels: NDArray[np.uint8], channel_count: int, indices: NDArray[np.uint32], neighbors: NDArray[np.uint32]
) -> None:
    """Pack the 2x2 block at each flat index into four bytes, row by row, in the row of `neighbors` of each channel."""
    upper, lower = get_address(pixels, 0), get_address(pixels, min(len(pixels) - 1, 1))
    if pixels.shape[1] == channel_count:  # There is no second column to read.
        for channel in range(channel_count):
            for x in range(len(indices)):
                row = indices[x] // channel_count
                neighbors[channel, x] = pixels[row, channel] | pixels[min(row + 1, len(pixels) - 1), channel] << 16
    elif channel_count == 1:
        for x in range(len(indices)):
            neighbors[0, x] = load_uint16(upper + indices[x]) | load_uint16(lower + indices[x]) << 16
    else:
        for x in range(len(indices)):  # The right pixel is the last three of four bytes, so that no load passes it.
            first, second = upper + indices[x], lower + indices[x]
            neighbors[0, x], neighbors[1, x] = load_uint32(first), load_uint32(first + 2)
            neighbors[2, x], neighbors[3, x] = load_uint32(second), load_uint32(second + 2)
        for x in range(len(indices)):
            a, b, c, d = neighbors[0, x], neighbors[1, x] >> 8, neighbors[2, x], neighbors[3, x] >> 8
            neighbors[0, x] = _pack_bytes(a, b, c, d)
            neighbors[1, x] = _pack_bytes(a >> 8, b >> 8, c >> 8, d >> 8)
            neighbors[2, x] = _pack_bytes(a >> 16, b >> 16, c >> 16, d >> 16)


@njit(inline="always")
def _pack_bytes(a: _Int32, b: _Int32, c: _Int32, d: _Int32) -> _Int32:
    return uint32(a & 255 | (b & 255) << 8 | (c & 255) << 16 | (d & 255) << 24)


@njit(nogil=True, cache=True)
def _resize_gray(
    pixels: NDArray[np.uint8], origin: complex, step: float, width: int, height: int, has_black_border: bool
) -> NDArray[np.uint8]:
    """Without rotation, every row has the same horizontal weights, and the vertical interpolation needs no gather."""
    output, blended = np.empty((height, width), np.uint8), np.empty(pixels.shape[1], np.uint16)
    columns, left_weights, right_weights = (
        np.empty(width, np.uint32),
        np.empty(width, np.uint32),
        np.empty(width, np.uint32),
    )
    start, stop = pixels.shape[1], 0
    for x in range(width):
        coordinate = int32(_convert_to_fixed_point(origin.real) + _convert_to_fixed_point(step * x))
        left, weights = _compute_axis_weights(coordinate, pixels.shape[1], has_black_border)
        columns[x], left_weights[x], right_weights[x] = left, weights & 255, weights >> 8
        start, stop = min(start, left), max(stop, left + 2)
    for y in range(height):
        top, weights = _compute_axis_weights(
            _convert_to_fixed_point(origin.imag + step * y), len(pixels), has_black_border
        )
        upper, lower, target = pixels[top, start:stop], pixels[top + 1, start:stop], blended[start:stop]
        for x in range(len(target)):
            target[x] = uint16(upper[x] * uint16(weights & 255) + lower[x] * uint16(weights >> 8))
        for x in range(width):
            total = blended[columns[x]] * left_weights[x] + blended[columns[x] + uint64(1)] * right_weights[x]
            output[y, x] = uint32(total + uint64(_SUBPIXEL_COUNT**2 // 2)) >> 2 * _SUBPIXEL_BITS
    return output


@njit(inline="always")
def _convert_to_fixed_point(coordinate: float) -> np.int32:
    return np.int32(np.rint(max(-_MAX_FIXED_POINT, min(_MAX_FIXED_POINT, coordinate * _COORDINATE_SCALE))))


@njit(inline="always")
def _round_to_subpixels(coordinate: _Int32) -> _Int32:
    return int32(int32(coordinate + _COORDINATE_SCALE // _SUBPIXEL_COUNT // 2) >> _SUBPIXEL_BITS)


@njit(inline="always")
def _is_interior(start: _Int32, length: _Int32, size: int) -> bool:
    """Return whether each coordinate from `start` to `start + length` lies between two of `size` pixels."""
    first, last = _round_to_subpixels(start), _round_to_subpixels(start + length)
    return bool(min(first, last) >= 0 and max(first, last) < (size - 1) * _SUBPIXEL_COUNT)


@njit(inline="always")
def _compute_interior_weights(coordinate: _Int32) -> tuple[_Int32, _Int32]:
    """As `_compute_axis_weights`, in a third of the instructions, for a coordinate that needs no clamping."""
    coordinate = _round_to_subpixels(coordinate)
    fraction = int32(coordinate & _SUBPIXEL_COUNT - 1)
    return int32(coordinate >> _SUBPIXEL_BITS), int32(_SUBPIXEL_COUNT - fraction | fraction << 8)


@njit(inline="always")
def _compute_axis_weights(coordinate: _Int32, size: int, has_black_border: bool) -> tuple[_Int32, _Int32]:
    """Return the index of the first of the two pixels around `coordinate`, and their weights packed in two bytes."""
    coordinate = _round_to_subpixels(coordinate)
    clamped: _Int32 = min(max(coordinate, int32(0)), int32((size - 1) * _SUBPIXEL_COUNT))
    index = min(int32(clamped >> _SUBPIXEL_BITS), int32(max(size - 2, 0)))
    fraction = int32(clamped - index * _SUBPIXEL_COUNT)
    max_weight = max(
        int32(_SUBPIXEL_COUNT - abs(int32(coordinate - clamped))), int32(0 if has_black_border else _SUBPIXEL_COUNT)
    )
    return index, int32(min(int32(_SUBPIXEL_COUNT - fraction), max_weight) | min(fraction, max_weight) << 8)


@njit(inline="always")
def _interpolate_neighbors(neighbors: _Int32, weights: _Int32) -> _Int32:
    """Interpolate both rows along x in one multiplication, 16 bits each, then interpolate along y."""
    rows = uint32((neighbors & 0xFF00FF) * (weights & 255) + (neighbors >> 8 & 0xFF00FF) * (weights >> 8 & 255))
    total = uint32((rows & 0xFFFF) * (weights >> 16 & 255) + (rows >> 16) * (weights >> 24) + _SUBPIXEL_COUNT**2 // 2)
    return total >> 2 * _SUBPIXEL_BITS
