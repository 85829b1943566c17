"""Principal component analysis."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_MIN_RELATIVE_VARIANCE = 1e-6  # Of the largest variance. Anything less is float32 rounding error.


class PrincipalAxes(NamedTuple):
    mean: NDArray[np.float32]  # (features,)
    axes: NDArray[np.float32]  # (features, components), orthonormal columns: project with (x - mean) @ axes
    variances: NDArray[np.float32]  # (components,), descending


def fit_pca(samples: NDArray[Any]) -> PrincipalAxes:
    """Return every axis of nonzero variance in the (samples, features) `samples`: none, if all rows are equal."""
    mean = samples.mean(axis=0, dtype=np.float64).astype(np.float32)
    centered = np.asarray(samples, np.float32) - mean
    uses_gram_matrix = len(centered) < centered.shape[1]  # It is then smaller, and has the same spectrum.
    eigenvalues, eigenvectors = np.linalg.eigh(centered @ centered.T if uses_gram_matrix else centered.T @ centered)
    indexes = np.flatnonzero(eigenvalues > _MIN_RELATIVE_VARIANCE * max(eigenvalues[-1], 0))[::-1]
    eigenvalues, eigenvectors = eigenvalues[indexes], eigenvectors[:, indexes]
    axes = centered.T @ (eigenvectors / np.sqrt(eigenvalues)) if uses_gram_matrix else eigenvectors
    variances = eigenvalues / np.float32(max(len(centered) - 1, 1))
    return PrincipalAxes(mean, np.asarray(axes, np.float32), np.asarray(variances, np.float32))
