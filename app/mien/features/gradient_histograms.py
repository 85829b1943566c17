"""Histograms of oriented gradients (HOG; Dalal and Triggs, 2005): the input features of the alignment networks.

This variant has signed orientations, and normalizes each cell by its 3x3 neighborhood instead of by blocks.
"""

import numba
import numpy as np
from numpy.typing import NDArray

GRID_SIZE = 9  # Cells along each side.
CELL_SIZE = 5  # Pixels between cell centers. A pixel votes bilinearly into the four nearest cells.
ORIENTATION_COUNT = 8
_GRADIENT_SIZE = (GRID_SIZE + 1) * CELL_SIZE
PATCH_SIZE = _GRADIENT_SIZE + 2  # Central differences need a border of one pixel.
FEATURE_COUNT = GRID_SIZE * ORIENTATION_COUNT * GRID_SIZE
_GAMMA_OFFSET = 4  # Added before square-root gamma compression, which would otherwise amplify noise near black.
_NEIGHBORHOOD_CELL_COUNT = 9
_NORMALIZATION_EPSILON = 9  # Keeps the noise of a uniform region small.
_FEATURE_OFFSET = 0.8  # Subtracted to center the features near 0.


@numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def compute_gradient_histograms(patch: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return (FEATURE_COUNT,) features of a (PATCH_SIZE, PATCH_SIZE) patch, ordered by row, orientation and column.

    Local contrast normalization gives the shadowed half of a face the same weight as the lit half.
    """
    zero, one = np.float32(0), np.float32(1)
    intensity = np.empty((PATCH_SIZE, PATCH_SIZE), np.float32)
    for y in range(PATCH_SIZE):
        for x in range(PATCH_SIZE):
            intensity[y, x] = np.sqrt(np.float32(patch[y, x]) + np.float32(_GAMMA_OFFSET))

    # Each gradient is decomposed along the nearest axis and the nearest diagonal, which needs no arctangent.
    votes = np.empty((ORIENTATION_COUNT, _GRADIENT_SIZE), np.float32)
    row_sums = np.zeros((GRID_SIZE + 2, ORIENTATION_COUNT, _GRADIENT_SIZE), np.float32)
    sqrt_two = np.float32(2**0.5)
    for y in range(_GRADIENT_SIZE):
        for x in range(_GRADIENT_SIZE):
            dx = intensity[y + 1, x + 2] - intensity[y + 1, x]
            dy = intensity[y + 2, x + 1] - intensity[y, x + 1]
            votes[0, x] = max(zero, dx - abs(dy))
            votes[1, x] = max(zero, min(dx, dy)) * sqrt_two
            votes[2, x] = max(zero, dy - abs(dx))
            votes[3, x] = max(zero, min(-dx, dy)) * sqrt_two
            votes[4, x] = max(zero, -dx - abs(dy))
            votes[5, x] = max(zero, min(-dx, -dy)) * sqrt_two
            votes[6, x] = max(zero, -dy - abs(dx))
            votes[7, x] = max(zero, min(dx, -dy)) * sqrt_two
        fraction = np.float32((y % CELL_SIZE + 0.5) / CELL_SIZE)
        for row, weight in ((y // CELL_SIZE, one - fraction), (y // CELL_SIZE + 1, fraction)):
            for orientation in range(ORIENTATION_COUNT):
                for x in range(_GRADIENT_SIZE):
                    row_sums[row, orientation, x] += weight * votes[orientation, x]

    histograms = np.empty((GRID_SIZE, ORIENTATION_COUNT, GRID_SIZE), np.float32)
    cell_contrast = np.zeros((GRID_SIZE, GRID_SIZE), np.float32)
    for row in range(GRID_SIZE):
        for orientation in range(ORIENTATION_COUNT):
            for column in range(GRID_SIZE):
                total = zero
                for x in range(2 * CELL_SIZE):
                    weight = np.float32(1 - abs(x + 0.5 - CELL_SIZE) / CELL_SIZE)
                    total += weight * row_sums[row + 1, orientation, column * CELL_SIZE + x]
                histograms[row, orientation, column] = total
                cell_contrast[row, column] += total

    for row in range(GRID_SIZE):
        for column in range(GRID_SIZE):
            local_contrast = np.float32(_NORMALIZATION_EPSILON)
            for y in range(row - 1, row + 2):
                for x in range(column - 1, column + 2):
                    local_contrast += cell_contrast[min(max(y, 0), GRID_SIZE - 1), min(max(x, 0), GRID_SIZE - 1)]
            gain = np.float32(_NEIGHBORHOOD_CELL_COUNT * ORIENTATION_COUNT) / local_contrast
            for orientation in range(ORIENTATION_COUNT):
                normalized = np.sqrt(histograms[row, orientation, column] * gain)
                histograms[row, orientation, column] = normalized - np.float32(_FEATURE_OFFSET)
    return histograms.reshape(FEATURE_COUNT)
