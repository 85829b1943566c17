"""The multi-scale LBP histogram.

Nikisins 2013, "Weighted Multi-scale Local Binary Pattern Histograms for Face Recognition", eq. 1 to 5.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Histograms
from mien.features.lbp import compute_lbp_codes


def compute_multiscale_histogram(
    image: NDArray[np.uint8], radii: Sequence[tuple[float, float]], grid_size: int, point_count: int
) -> Histograms:
    """Eq. 4: return the (blocks, bins) sum of the normalized histograms at each (x, y) radius."""
    code_images = (compute_lbp_codes(image, radius_x, radius_y, point_count) for radius_x, radius_y in radii)
    return np.sum(
        [normalize_histograms(compute_block_histograms(codes, grid_size, 2**point_count)) for codes in code_images],
        axis=0,
    )


def compute_block_histograms(codes: NDArray[np.uint8], grid_size: int, bin_count: int) -> NDArray[np.int64]:
    """Eq. 1 to 3: return the (grid_size ** 2, bin_count) histograms of `codes`, with the blocks in row-major order."""
    bin_indexes = _compute_bin_offsets(*codes.shape, grid_size, bin_count) + codes
    return np.bincount(bin_indexes.ravel(), minlength=grid_size**2 * bin_count).reshape(-1, bin_count)


def normalize_histograms(counts: NDArray[np.int64]) -> Histograms:
    """Eq. 5: divide by the number of coded pixels, which is (f_x - 2R)(f_y - 2R)."""
    return counts.astype(np.float32) / np.float32(counts.sum())


@lru_cache(maxsize=32)
def _compute_bin_offsets(height: int, width: int, grid_size: int, bin_count: int) -> NDArray[np.int64]:
    """Return the (height, width) offsets of each pixel's block histogram in the concatenated histogram."""
    rows, columns = np.arange(height) * grid_size // height, np.arange(width) * grid_size // width
    return (rows[:, None] * grid_size + columns) * bin_count
