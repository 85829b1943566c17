"""Fisher's linear discriminant analysis (LDA), with shrinkage of the within-class scatter."""

import numpy as np
from numpy.typing import NDArray

from mien.arrays import FloatArray
from mien.learning.ridge_adaptation import compute_class_means


def fit_lda(samples: FloatArray, person_ids: NDArray[np.int64], axis_count: int, shrinkage: float) -> FloatArray:
    """Return the (axis_count, features) leading discriminant axes of the centered (faces, views, features) samples.

    `shrinkage` times the mean within-class variance is added to the diagonal of the within-class scatter.
    """
    face_count, view_count, feature_count = samples.shape
    rows, class_means = samples.reshape(-1, feature_count), compute_class_means(samples.mean(axis=1), person_ids)
    total_scatter = rows.T @ rows / (face_count * view_count)
    within_scatter = total_scatter - class_means.T @ class_means / face_count
    within_scatter[np.diag_indices(feature_count)] += shrinkage * within_scatter.diagonal().mean()
    whitening = np.linalg.inv(np.linalg.cholesky(within_scatter))
    return np.linalg.eigh(whitening @ total_scatter @ whitening.T).eigenvectors.T[::-1][:axis_count] @ whitening
