"""Binary logistic regression with an L2 penalty, by Newton's method."""

import numpy as np
from numpy.typing import NDArray

from mien.arrays import FloatArray

_ITERATION_COUNT = 10


def fit_logistic_regression(positives: FloatArray, negatives: FloatArray, penalty: float) -> NDArray[np.float64]:
    """Return a weight for each column of the (samples, features) arrays, then the bias. The classes weigh equally."""
    counts = len(positives), len(negatives)
    labels, sample_weights = np.repeat([1, 0], counts), np.repeat(0.5 / np.array(counts), counts)
    inputs = np.column_stack([np.concatenate([positives, negatives]), np.ones(len(labels))])
    penalties = np.append(np.full(positives.shape[1], penalty), 0)
    weights = np.zeros(inputs.shape[1])
    for _ in range(_ITERATION_COUNT):
        probabilities = (1 + np.tanh(inputs @ weights / 2)) / 2
        gradient = inputs.T @ (sample_weights * (probabilities - labels)) + penalties * weights
        hessian = (inputs.T * sample_weights * probabilities * (1 - probabilities)) @ inputs + np.diag(penalties)
        weights -= np.linalg.solve(hessian, gradient)
    return weights
