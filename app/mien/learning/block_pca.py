"""PCA of each block of a spatial histogram.

Nikisins 2013, "Weighted Multi-scale Local Binary Pattern Histograms for Face Recognition", eq. 8 to 14.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Histograms
from mien.learning.pca import PrincipalAxes, fit_pca


class BlockBases(NamedTuple):
    means: NDArray[np.float32]  # (blocks, bins)
    axes: NDArray[np.float32]  # (components, bins): every block's axes, one block after another
    counts: NDArray[np.int64]  # (blocks,): the number of axes of each block


def fit_block_pca(histograms: Histograms) -> list[PrincipalAxes]:
    """Eq. 8 to 11: the mean, eigenvectors and eigenvalues of each block."""
    return [fit_pca(block) for block in histograms.transpose(1, 0, 2)]


def count_components(variances: NDArray[np.float32], variance_fraction: float) -> int:
    """Eq. 14: return the smallest number of leading components that explain `variance_fraction` of the variance."""
    cumulative = np.cumsum(variances, dtype=np.float64)
    return int(np.searchsorted(cumulative, variance_fraction * cumulative[-1])) + 1 if len(cumulative) else 0


def truncate_bases(blocks: Sequence[PrincipalAxes], variance_fraction: float) -> BlockBases:
    """Eq. 12: each block's leading axes."""
    leading_axes = [block.axes[:, : count_components(block.variances, variance_fraction)].T for block in blocks]
    means = np.stack([block.mean for block in blocks])
    return BlockBases(
        means, np.ascontiguousarray(np.concatenate(leading_axes)), np.array([len(axes) for axes in leading_axes])
    )


def project_blocks(histograms: Histograms, bases: BlockBases) -> NDArray[np.float32]:
    """Eq. 13: the (faces, components) coordinates of every block on its own axes."""
    centered = (histograms - bases.means).transpose(1, 0, 2)
    ends = np.cumsum(bases.counts).tolist()
    spans = zip(centered, [0, *ends], ends, strict=False)
    return np.concatenate([block @ bases.axes[start:end].T for block, start, end in spans], axis=1)
