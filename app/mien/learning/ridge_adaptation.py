"""Adaptation of a pretrained linear projection to a gallery, by ridge regression."""

import numpy as np
from numpy.typing import NDArray

from mien.arrays import FloatArray

_ORIGINAL_VIEW_WEIGHT = 0.5  # Relative to the total weight of its augmented views.
_CENTERING_PSEUDOCOUNT = 10  # With this many people, half of their global mean is subtracted.


def adapt_projection(
    axes: FloatArray, samples: FloatArray, person_ids: NDArray[np.int64], ridge_penalty: float
) -> FloatArray:
    """Return the (outputs, features) `axes`, adapted to map each sample nearer to its class mean.

    `samples` is (faces, views, features): view 0 is the original, and the rest are augmented. The targets are the class
    means under `axes`, less their shrunken global mean. The penalty is on the change from `axes`, so directions that
    the samples do not span are unchanged, and still separate unseen people. `ridge_penalty` is relative to the mean
    diagonal of the scatter matrix.
    """
    face_count, view_count, feature_count = samples.shape
    weights = np.ones((view_count, 1), np.float32)
    weights[0] = max(1, _ORIGINAL_VIEW_WEIGHT * (view_count - 1))
    outputs = (samples.reshape(-1, feature_count) @ axes.T).reshape(face_count, view_count, -1)
    targets = compute_class_means((outputs * weights).sum(axis=1) / weights.sum(), person_ids)
    first_indexes = np.unique(person_ids, return_index=True)[1]
    targets -= targets[first_indexes].sum(axis=0) / (len(first_indexes) + _CENTERING_PSEUDOCOUNT)
    inputs = (samples * np.sqrt(weights)).reshape(-1, feature_count)
    residuals = ((targets[:, None] - outputs) * np.sqrt(weights)).reshape(len(inputs), -1)
    scatter = inputs.T @ inputs
    scatter[np.diag_indices(feature_count)] += ridge_penalty * (scatter.diagonal().mean() or 1)
    return axes + np.linalg.solve(scatter, inputs.T @ residuals).T


def compute_class_means(rows: FloatArray, person_ids: NDArray[np.int64]) -> FloatArray:
    """Return, for each of the (faces, features) `rows`, the mean of its person's rows."""
    _, labels, counts = np.unique(person_ids, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), rows.shape[1]), np.float32)
    np.add.at(sums, labels, rows)
    return (sums / counts.astype(np.float32)[:, None])[labels]
