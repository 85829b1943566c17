"""Iterative quantization (ITQ): binary codes whose Hamming distance grows with the angle between the vectors.

Gong and Lazebnik 2011, "Iterative Quantization: A Procrustean Approach to Learning Binary Codes".
"""

import numpy as np
from numpy.typing import NDArray

from mien.arrays import ByteArray


def fit_itq_rotation(coordinates: NDArray[np.float32], bit_count: int, iteration_count: int) -> NDArray[np.float32]:
    """Return a (components, bit_count) semi-orthogonal matrix that reduces the quantization error of the signs.

    `coordinates` is (samples, components). The matrix is initialized at random. Each iteration takes the signs, then
    solves the orthogonal Procrustes problem for them.
    """
    random_matrix = np.random.default_rng(0).standard_normal((coordinates.shape[1], bit_count), np.float32)
    rotation = _orthonormalize_matrix(random_matrix)
    for _ in range(iteration_count):
        rotation = _orthonormalize_matrix(coordinates.T @ np.sign(coordinates @ rotation))
    return rotation


def compute_sign_bits(coordinates: NDArray[np.float32], rotation: NDArray[np.float32]) -> ByteArray:
    """Return the (samples, bit_count / 8) packed signs of the rotated `coordinates`."""
    return np.packbits(coordinates @ rotation > 0, axis=1)


def _orthonormalize_matrix(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right
