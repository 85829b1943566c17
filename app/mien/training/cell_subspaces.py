"""Weighted PCA of each cell to a wide subspace, in which the starter's training samples fit in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from mien.arrays import FloatArray
from mien.engines.mslbp.block_projection import fit_damped_feature_weights
from mien.engines.mslbp.descriptor import BIN_COUNT, CELL_COUNT, Descriptor
from mien.learning.pca import fit_pca

SUBSPACE_SIZE = 80
STEPS_PER_DEVIATION = 24  # Coordinates are int8, which then covers five standard deviations.
_MAX_COORDINATE = 127
_BATCH_SIZE = 32


@dataclass(frozen=True)
class CellSubspaces:
    mean: FloatArray  # (CELL_COUNT, BIN_COUNT)
    feature_weights: FloatArray  # (CELL_COUNT, BIN_COUNT)
    axes: FloatArray  # (CELL_COUNT, BIN_COUNT, SUBSPACE_SIZE), with orthonormal columns
    deviations: FloatArray  # (CELL_COUNT, SUBSPACE_SIZE)

    def project_descriptors(self, descriptors: Iterable[Descriptor]) -> NDArray[np.int8]:
        """Return the (faces, 2, CELL_COUNT, SUBSPACE_SIZE) whitened coordinates, times STEPS_PER_DEVIATION."""
        matrices = self.axes * self.feature_weights[:, :, None] * (STEPS_PER_DEVIATION / self.deviations[:, None])
        offsets, parts = self.mean[:, None] @ matrices, []
        for batch in batched(descriptors, _BATCH_SIZE, strict=False):
            cells = np.concatenate(batch).swapaxes(0, 1).astype(np.float32, order="C")
            coordinates = np.rint(cells @ matrices - offsets).clip(-_MAX_COORDINATE, _MAX_COORDINATE)
            parts.append(coordinates.astype(np.int8).swapaxes(0, 1).reshape(-1, 2, CELL_COUNT, SUBSPACE_SIZE))
        return np.concatenate(parts)


def fit_cell_subspaces(descriptors: Descriptor) -> CellSubspaces:
    """Fit on the result of `compute_pair_descriptors`. The mean and the weights are rounded as a model stores them."""
    mean, weights = np.empty((2, CELL_COUNT, BIN_COUNT), np.float32)
    axes = np.zeros((CELL_COUNT, BIN_COUNT, SUBSPACE_SIZE), np.float32)
    deviations = np.ones((CELL_COUNT, SUBSPACE_SIZE), np.float32)
    for cell in range(CELL_COUNT):
        halves = descriptors[cell].astype(np.float32)
        mean[cell] = halves.mean(axis=(0, 1)).astype(np.float16)
        weights[cell] = fit_damped_feature_weights(halves).astype(np.float16)
        _, cell_axes, variances = fit_pca(halves.reshape(-1, BIN_COUNT) * weights[cell])
        rank = min(len(variances), SUBSPACE_SIZE)
        axes[cell, :, :rank], deviations[cell, :rank] = cell_axes[:, :rank], np.sqrt(variances[:rank])
    return CellSubspaces(mean, weights, axes, deviations)
