"""The default engine's descriptor: uniform LBP histograms of intensity and gradient channels, per cell.

Spatial histograms follow Ahonen, Hadid and Pietikainen 2006, "Face Description with Local Binary Patterns: Application
to Face Recognition". The right half of the face is mirrored, so that both halves share all weights.
"""

import cv2
import numpy as np
from numba import float32, njit, uint8, uint16, uint64
from numpy.typing import NDArray

from mien.arrays import ByteArray, FloatArray, make_read_only
from mien.features.lbp import compute_neighbor_taps, write_lbp_codes
from mien.imaging.crop import EYE_ROW, SIZE, Crop
from mien.inference.simd import compile_inline

type Descriptor = NDArray[np.uint8]  # (2, CELL_COUNT, BIN_COUNT): square roots of the histograms of both halves

_TILE_SIZE = 8  # In pixels. A cell is 2x2 tiles, so adjacent cells overlap by half.
_TILE_ROWS, _TILE_COLUMNS = 15, 7  # Per half. The last column straddles the face's midline.
_BAND_TILE_ROWS = 3  # Of the part of a half that one call counts. It divides _TILE_ROWS.
_MARGIN = 6  # The largest LBP radius, plus one pixel for the gradients.
_HEIGHT, _WIDTH = _TILE_ROWS * _TILE_SIZE + 2 * _MARGIN, _TILE_COLUMNS * _TILE_SIZE + 2 * _MARGIN
_ROWS_ABOVE_EYES = 44
_TOP = int(EYE_ROW) - _ROWS_ABOVE_EYES - _MARGIN  # Where the left half starts in a crop.
_LEFT = (SIZE + _TILE_SIZE) // 2 + _MARGIN - _WIDTH
_RADII = (2, 5, 3, 3, 3, 3, 4, 4)  # The LBP radius of each channel.
_POINT_COUNT = 8
_UNIFORM_BIN_COUNT = 59
_ROOT_SCALE = 15  # The square root of a cell's 256 pixels, times this, fits in a byte.

# The pixels of a crop that the descriptor reads.
REGION_TOP, REGION_LEFT, REGION_HEIGHT, REGION_WIDTH = _TOP, _LEFT, _HEIGHT, SIZE - 2 * _LEFT
CELL_ROWS, CELL_COLUMNS = _TILE_ROWS - 1, _TILE_COLUMNS - 1
CELL_COUNT = CELL_ROWS * CELL_COLUMNS
BIN_COUNT = len(_RADII) * _UNIFORM_BIN_COUNT
BAND_COUNT = 2 * _TILE_ROWS // _BAND_TILE_ROWS
CHANNELS_SHAPE = len(_RADII), 2 * _HEIGHT, _WIDTH
TILES_SHAPE = 2 * _TILE_ROWS, _TILE_COLUMNS * BIN_COUNT
DESCRIPTOR_SHAPE = 2, CELL_COUNT, BIN_COUNT

# Illumination is multiplicative, so the logarithm turns it into an offset.
_LOG_OFFSET = 4  # Limits the amplification of noise in dark pixels.
_LOG_TABLE = (255 * np.log1p(np.arange(256) / _LOG_OFFSET) / np.log1p(255 / _LOG_OFFSET)).astype(np.float32)
_KERNEL_SIZE, _SIGMAS = 5, (1, 1.2)
_FINE_KERNEL, _COARSE_KERNEL = (
    cv2.getGaussianKernel(_KERNEL_SIZE, sigma).astype(np.float32).ravel() for sigma in _SIGMAS
)
_GRADIENT_SATURATION = 6.0  # Larger gradients saturate, so that shadow edges do not dominate skin texture.

# A pattern is uniform if it has at most two circular bit transitions. Those 58 get a bin each; the rest share one.
_IS_UNIFORM = np.array([(code ^ (code << 1 & 255 | code >> 7)).bit_count() <= 2 for code in range(256)])
_CODE_TO_BIN = np.where(_IS_UNIFORM, np.cumsum(_IS_UNIFORM) - 1, _UNIFORM_BIN_COUNT - 1).astype(np.uint8)
_OFFSETS, _WEIGHTS = map(
    np.array, zip(*(compute_neighbor_taps(radius, radius, _POINT_COUNT, _WIDTH) for radius in _RADII), strict=True)
)


def compute_descriptor(crop: Crop) -> Descriptor:
    channels, tiles = compute_channels(crop), np.empty(TILES_SHAPE, np.uint8)
    descriptor = np.empty(DESCRIPTOR_SHAPE, np.uint8)
    for band in range(BAND_COUNT):
        write_tile_histograms(channels, band, tiles)
    for row in range(CELL_ROWS):
        write_cell_row(tiles, row, descriptor)
    return descriptor


@njit(cache=True)
def compute_mean_histogram(descriptor: Descriptor) -> FloatArray:
    """Return the (BIN_COUNT,) mean of all cells of both halves."""
    sums = np.zeros(BIN_COUNT, np.uint16)  # 2 * CELL_COUNT bytes cannot overflow it.
    for half in range(2):
        for cell in range(CELL_COUNT):
            for i in range(BIN_COUNT):
                sums[i] += descriptor[half, cell, i]
    return sums.astype(np.float32) / np.float32(2 * CELL_COUNT)


def compute_channels(crop: Crop) -> ByteArray:
    """Return the (8, 2 * _HEIGHT, _WIDTH) channels, each with the left half of the face above the mirrored right.

    They are log intensity at two scales, its gradient in four directions, and the x and y gradient magnitudes.
    """
    channels = np.empty(CHANNELS_SHAPE, np.uint8)
    write_channels(make_read_only(crop.gray_pixels).reshape(SIZE, SIZE), channels)
    return channels


@njit(nogil=True, cache=True)
def write_channels(pixels: ByteArray, output: ByteArray) -> None:
    intensities = np.empty((2 * _HEIGHT, _WIDTH), np.float32)
    for y in range(_HEIGHT):
        row = pixels[_TOP + y]
        for x in range(_WIDTH):
            intensities[y, x] = _LOG_TABLE[row[_LEFT + x]]
            intensities[_HEIGHT + y, x] = _LOG_TABLE[row[SIZE - 1 - _LEFT - x]]
    fine = _blur_image(intensities, _FINE_KERNEL)
    channels = output.reshape(len(_RADII), intensities.size)
    channels[2:] = 0
    for n, blurred in enumerate((fine.ravel(), _blur_image(fine, _COARSE_KERNEL).ravel())):
        for i in range(len(blurred)):
            channels[n, i] = uint8(np.int32(np.rint(blurred[i])))
    _compute_gradients(fine.ravel(), channels[2:6])
    for n in range(2):
        _compute_gradient_magnitudes(channels[2 + n], channels[6 + n])


@njit(nogil=True, cache=True)
def _blur_image(intensities: FloatArray, weights: FloatArray) -> FloatArray:
    """Convolve with a separable, symmetric 5-tap kernel. The borders are reflected."""
    far, near, center = weights[0], weights[1], weights[2]
    blurred, row, last = np.empty_like(intensities), np.empty(_WIDTH + 4, np.float32), len(intensities) - 1
    for y in range(len(intensities)):
        a, b, c = intensities[abs(y - 2)], intensities[abs(y - 1)], intensities[y]
        d, e = intensities[last - abs(last - y - 1)], intensities[last - abs(last - y - 2)]
        for x in range(intensities.shape[1]):
            row[2 + x] = far * (a[x] + e[x]) + near * (b[x] + d[x]) + center * c[x]
        row[0], row[1], row[-2], row[-1] = row[4], row[3], row[-4], row[-5]
        for x in range(intensities.shape[1]):
            blurred[y, x] = far * (row[x] + row[x + 4]) + near * (row[x + 1] + row[x + 3]) + center * row[x + 2]
    return blurred


@njit(nogil=True, cache=True)
def _compute_gradient_magnitudes(gradients: ByteArray, means: ByteArray) -> None:
    """Write the 3x3 box mean of the absolute `gradients` to `means`. Both images are flattened."""
    magnitudes = np.empty(len(gradients), np.uint16)
    for i in range(len(gradients)):
        magnitudes[i] = abs(2 * np.int16(gradients[i]) - 255)
    columns, out = np.empty(len(gradients) - 2 * _WIDTH, np.uint16), means[_WIDTH + 1 :]
    for i in range(len(columns)):
        columns[i] = magnitudes[i] + magnitudes[i + _WIDTH] + magnitudes[i + 2 * _WIDTH]
    for i in range(len(columns) - 2):
        out[i] = uint16(columns[i] + columns[i + 1] + columns[i + 2] + 4) // uint16(9)


@njit(nogil=True, cache=True, error_model="numpy")
def _compute_gradients(intensities: FloatArray, gradients: ByteArray) -> None:
    """Write the central differences in four directions to `gradients`, compressed to a byte by a softsign."""
    for n, step in enumerate((1, _WIDTH, _WIDTH + 1, _WIDTH - 1)):
        after, out = intensities[2 * step :], gradients[n, step:]
        for i in range(len(after)):
            difference = after[i] - intensities[i]
            out[i] = uint8(
                np.int32(float32(128) + float32(127) * difference / (abs(difference) + float32(_GRADIENT_SATURATION)))
            )


@njit(nogil=True, cache=True)
def write_tile_histograms(channels: ByteArray, band: int, tiles: ByteArray) -> None:
    """Write the rows of `tiles` that belong to `band`. The left half's bands and rows precede the right half's."""
    first_row, margin = band * _BAND_TILE_ROWS, (_MARGIN - 1) * _WIDTH
    start = (first_row // _TILE_ROWS * _HEIGHT + _MARGIN + first_row % _TILE_ROWS * _TILE_SIZE) * _WIDTH - margin
    codes = np.empty(_BAND_TILE_ROWS * _TILE_SIZE * _WIDTH + 2 * margin, np.uint8)
    band_tiles, images = tiles[first_row : first_row + _BAND_TILE_ROWS], channels.reshape(len(_RADII), -1)
    band_tiles[:] = 0
    for n in range(len(_RADII)):
        codes[:] = 0
        write_lbp_codes(images[n, start : start + len(codes)], margin, _OFFSETS[n], _WEIGHTS[n], codes)
        _count_codes(codes[margin + _MARGIN :], n * _UNIFORM_BIN_COUNT, band_tiles)


@compile_inline
def _count_codes(codes: ByteArray, first_bin: int, tiles: ByteArray) -> None:
    for y in range(_BAND_TILE_ROWS * _TILE_SIZE):
        row, counts = codes[y * _WIDTH :], tiles[y // _TILE_SIZE, first_bin:]
        # Adjacent pixels often share a code. Interleaving the tiles avoids a dependency on one counter.
        for x in range(_TILE_SIZE):
            for column in range(_TILE_COLUMNS):
                counts[uint64(column * BIN_COUNT + _CODE_TO_BIN[row[uint64(column * _TILE_SIZE + x)]])] += 1


@njit(nogil=True, cache=True)
def write_cell_row(tiles: ByteArray, row: int, descriptor: Descriptor) -> None:
    """Sum 2x2 tiles into the cells of `row`, in both halves. The square root stabilizes the variance of the counts."""
    for half in range(2):
        upper, lower = tiles[half * _TILE_ROWS + row], tiles[half * _TILE_ROWS + row + 1]
        out = descriptor.reshape(2, CELL_ROWS, CELL_COLUMNS * BIN_COUNT)[half, row]
        for i in range(len(out)):
            count = uint16(upper[i] + upper[i + BIN_COUNT] + lower[i] + lower[i + BIN_COUNT])
            out[i] = uint8(np.int32(np.sqrt(float32(count)) * float32(_ROOT_SCALE) + float32(0.5)))
