"""A coarse map of a crop's illumination and spatial frequencies: the input of the capture condition network."""

import numpy as np
from numba import int32, njit

from mien.arrays import ByteArray, FloatArray
from mien.imaging.crop import EYE_ROW, SIZE

_CELL_SIZE = 16  # In pixels. Intensity is sampled at half this size.
_CELL_ROWS, _CELL_COLUMNS = 7, 6
_HEIGHT, _WIDTH = _CELL_ROWS * _CELL_SIZE, _CELL_COLUMNS * _CELL_SIZE
_TOP, _LEFT = int(EYE_ROW) - 2 * _CELL_SIZE, (SIZE - _WIDTH) // 2  # From the forehead to the chin.
_OFFSETS = (1, SIZE, 2, 2 * SIZE, 5, 5 * SIZE)  # Second differences across and down, at three radii.
_INTENSITY_COUNT = 4 * _CELL_ROWS * _CELL_COLUMNS
_DARK_LEVEL, _ENERGY_FLOOR = 4, 0.25  # Added before taking logarithms, in gray levels.

FEATURE_COUNT = _INTENSITY_COUNT + len(_OFFSETS) * _CELL_ROWS * _CELL_COLUMNS + _CELL_ROWS + 1


@njit(nogil=True, cache=True)
def compute_band_energies(pixels: ByteArray) -> FloatArray:
    """Return FEATURE_COUNT logarithms for the (SIZE, SIZE) gray `pixels`.

    They are the mean intensity of each half-size cell and the mean absolute second differences of each cell, both
    relative to the face's mean intensity, then how unevenly the vertical edges of each row of cells are spread, which
    reveals enlarged pixels, and last that mean.
    """
    flat, features, half_size = pixels.ravel(), np.empty(FEATURE_COUNT, np.float32), _CELL_SIZE // 2
    column_sums, index, total = np.empty(_WIDTH, np.int32), 0, 0
    for top in range(_TOP, _TOP + _HEIGHT, half_size):
        column_sums[:] = 0
        for y in range(top, top + half_size):
            row = flat[y * SIZE + _LEFT :]
            for x in range(_WIDTH):
                column_sums[x] += row[x]
        for left in range(0, _WIDTH, half_size):
            cell_sum = int(column_sums[left : left + half_size].sum())
            features[index], index, total = cell_sum / half_size**2 + _DARK_LEVEL, index + 1, total + cell_sum
    for offset in _OFFSETS:
        for top in range(_TOP, _TOP + _HEIGHT, _CELL_SIZE):
            column_sums[:] = 0
            for y in range(top, top + _CELL_SIZE):
                start = y * SIZE + _LEFT
                before, row, after = flat[start - offset :], flat[start:], flat[start + offset :]
                for x in range(_WIDTH):
                    column_sums[x] += abs(int32(int32(2 * int32(row[x])) - int32(before[x]) - int32(after[x])))
            for left in range(0, _WIDTH, _CELL_SIZE):
                features[index] = column_sums[left : left + _CELL_SIZE].sum() / _CELL_SIZE**2 + _ENERGY_FLOOR
                index += 1
    relative_count = index
    for top in range(_TOP, _TOP + _HEIGHT, _CELL_SIZE):
        column_sums[:] = 1
        for y in range(top, top + _CELL_SIZE):
            left_pixels, right_pixels = flat[y * SIZE + _LEFT :], flat[y * SIZE + _LEFT + 1 :]
            for x in range(_WIDTH):
                column_sums[x] += abs(int32(int32(right_pixels[x]) - int32(left_pixels[x])))
        variation = 1
        for x in range(_WIDTH - 2):
            variation += abs(column_sums[x + 2] - column_sums[x])
        features[index], index = np.log(variation / column_sums.sum()), index + 1
    mean_intensity = np.float32(total / (_HEIGHT * _WIDTH) + _DARK_LEVEL)
    for i in range(relative_count):
        features[i] = np.log(features[i] / mean_intensity)
    features[index] = np.log(mean_intensity)
    return features
