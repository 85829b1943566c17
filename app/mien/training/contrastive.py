"""The contrastive (InfoNCE) loss with a cosine margin."""

import numpy as np

from mien.arrays import FloatArray

_LOGIT_SCALE = 25  # The inverse temperature. A larger value gives the nearest non-mated rows more weight.
_COSINE_MARGIN = 0.2  # Subtracted from the cosine of each mated pair.


def compute_contrastive_loss(vectors: FloatArray) -> tuple[float, FloatArray]:
    """Return the cross-entropy of identifying each row's mate, and its gradient.

    `vectors` is (2 * pairs, outputs), and rows i and i + pairs are mated.
    """
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    directions = vectors / norms
    rows = np.arange(len(vectors))
    mated_indexes = rows, np.roll(rows, len(rows) // 2)
    cosines = directions @ directions.T
    cosines[mated_indexes] -= _COSINE_MARGIN
    probabilities = np.exp(_LOGIT_SCALE * cosines)
    np.fill_diagonal(probabilities, 0)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    loss = -float(np.log(probabilities[mated_indexes]).mean())
    probabilities[mated_indexes] -= 1
    direction_gradient = (probabilities + probabilities.T) @ directions * (_LOGIT_SCALE / len(rows))
    return loss, (
        direction_gradient - directions * (direction_gradient * directions).sum(axis=1, keepdims=True)
    ) / norms
