"""Scalar quantization of feature vectors to 8-bit templates, whose distance grows with the angle between them."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mien.matching.distance import L2_RESOLUTION, Metric, Templates

ZERO_POINT = 128
_MEAN_MAGNITUDE = 24  # Of a quantized component. A byte then covers four standard deviations on either side of 0.
_RMS_MAGNITUDE = 30  # The same scale, for templates that are compared by L2 distance.
_MIN_INPUT_MAGNITUDE = 1e-20


@njit(cache=True)
def quantize_vectors(vectors: NDArray[np.float32]) -> Templates:
    """Return the templates of the (faces, dimensions) `vectors`, at one byte per dimension.

    Each row is scaled to the same L1 norm. Otherwise a short vector would be near to all the others.
    """
    templates = np.empty(vectors.shape, np.uint8)
    for row, vector in enumerate(vectors):
        _write_template(vector, _MEAN_MAGNITUDE / max(np.abs(vector).mean(), _MIN_INPUT_MAGNITUDE), templates[row])
    return templates


@njit(cache=True)
def quantize_unit_vectors(vectors: NDArray[np.float32]) -> Templates:
    """As `quantize_vectors`, but each row is scaled to the same L2 norm, so that L2 distance ranks as cosine does."""
    templates = np.empty(vectors.shape, np.uint8)
    for row, vector in enumerate(vectors):
        magnitude = math.sqrt(np.square(vector.astype(np.float64)).mean())
        _write_template(vector, _RMS_MAGNITUDE / max(magnitude, _MIN_INPUT_MAGNITUDE), templates[row])
    return templates


@njit(inline="always")
def _write_template(vector: NDArray[np.float32], gain: float, template: NDArray[np.uint8]) -> None:
    for column, value in enumerate(vector):
        template[column] = min(max(np.rint(value * gain) + ZERO_POINT, 0), 255)


def compute_distance_scale(template_size: int, metric: Metric = Metric.L1) -> float:
    """Return the factor that gives templates of independent normal components an expected distance of 1."""
    if metric == Metric.L2:
        return 1 / (L2_RESOLUTION * _RMS_MAGNITUDE * math.sqrt(2 * template_size))
    return 1 / (template_size * _MEAN_MAGNITUDE * math.sqrt(2))
