"""How unlike any face's the texture of a crop is, as the residual of its mean histogram from a PCA subspace.

A pattern over the whole face, such as a card's security print or a wire mesh, shifts the histograms of all cells alike,
so LBP finds any two faces under it similar. The subspace is fitted to ordinary faces, and needs no example of a pattern
(the "distance from face space" of Moghaddam and Pentland 1997).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from mien.arrays import FloatArray
from mien.learning.pca import fit_pca

SUBSPACE_PATH = Path(__file__).with_name("texture_subspace.npz")
_COMPONENT_COUNT = 16


@dataclass(frozen=True)
class TextureSubspace:
    mean: FloatArray  # (BIN_COUNT,)
    axes: FloatArray  # (BIN_COUNT, components), orthonormal columns

    @classmethod
    def fit_histograms(cls, mean_histograms: Iterable[FloatArray]) -> Self:
        mean, axes, _ = fit_pca(np.array(list(mean_histograms)))
        return cls(mean, axes[:, :_COMPONENT_COUNT])

    def save_arrays(self, path: Path) -> None:
        np.savez_compressed(path, mean=self.mean, axes=self.axes, allow_pickle=False)

    def measure_novelty(self, mean_histogram: FloatArray) -> float:
        """Return the distance from the subspace: about 45 for a face, and seldom over 60."""
        centered = mean_histogram - self.mean
        residual = centered - self.axes @ (centered @ self.axes)
        return float(residual @ residual) ** 0.5


@cache
def load_texture_subspace(path: Path = SUBSPACE_PATH) -> TextureSubspace:
    with np.load(path) as arrays:
        return TextureSubspace(**arrays)
