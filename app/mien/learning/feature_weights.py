"""Empirical feature weights.

Nikisins 2013, "Weighted Multi-scale Local Binary Pattern Histograms for Face Recognition", eq. 15.
"""

import numpy as np
from numpy.typing import NDArray


def fit_feature_weights(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return max(0, 1 - within-class variance / between-class variance) for each feature.

    Both arrays are (pairs, ...features), and `first[i]` and `second[i]` are a mated pair. Adjacent rows of `first` must
    be non-mated. A feature with no between-class variance gets 0.
    """
    within_class_variance = np.square(first - second).mean(axis=0)
    between_class_variance = np.square(np.diff(first, axis=0)).mean(axis=0)
    ratio = np.divide(
        within_class_variance,
        between_class_variance,
        out=np.ones_like(within_class_variance),
        where=between_class_variance > 0,
    )
    return np.maximum(1 - ratio, 0)
