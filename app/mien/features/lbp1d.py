"""The 1DLBP descriptor (Benzaoui and Boukrouche, "1DLBP and PCA for Face Recognition", III.B to III.E).

Every function takes a batch of images or signals, and works along the last axes.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

LBP1D_BIN_COUNT = 256
_NEIGHBOR_OFFSETS = (-4, -3, -2, -1, 1, 2, 3, 4)  # From bit 0 to bit 7: left to right, as in the paper.


def compute_global_histograms(images: NDArray[np.uint8], grid_sizes: Sequence[int]) -> NDArray[np.int64]:
    """Section III.E: return the (faces, bins) concatenated block histograms of (faces, height, width) `images`."""
    histograms = [
        compute_code_histograms(compute_lbp1d_codes(compute_vertical_projections(images, grid_size)))
        for grid_size in grid_sizes
    ]
    return np.concatenate(histograms, axis=1).reshape(len(images), -1)


def compute_vertical_projections(images: NDArray[np.uint8], grid_size: int) -> NDArray[np.uint16]:
    """Sections III.B and III.C: split each image into `grid_size` squared blocks, and sum each block's columns.

    Returns (faces, blocks, block width). `grid_size` divides both sides, and a block is at most 257 pixels high.
    """
    face_count, height, width = images.shape
    bands = images.reshape(face_count, grid_size, height // grid_size, width).sum(axis=2, dtype=np.uint16)
    return bands.reshape(face_count, grid_size * grid_size, width // grid_size)


def compute_lbp1d_codes(signals: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """Eq. 7: set bit i of each element's code if neighbor i is at least as large. The ends are edge-padded."""
    indexes = np.arange(signals.shape[-1])
    codes = np.zeros(signals.shape, np.uint8)
    for bit, offset in enumerate(_NEIGHBOR_OFFSETS):
        codes += (signals.take(indexes + offset, axis=-1, mode="clip") >= signals) * np.uint8(1 << bit)
    return codes


def compute_code_histograms(codes: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return the (faces, blocks, LBP1D_BIN_COUNT) histograms of the (faces, blocks, length) `codes`."""
    face_count, block_count, _ = codes.shape
    bin_indexes = codes + LBP1D_BIN_COUNT * np.arange(face_count * block_count).reshape(face_count, block_count, 1)
    return np.bincount(bin_indexes.ravel(), minlength=face_count * block_count * LBP1D_BIN_COUNT).reshape(
        face_count, block_count, LBP1D_BIN_COUNT
    )
