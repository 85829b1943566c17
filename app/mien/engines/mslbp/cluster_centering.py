"""Local centering: subtracts from an embedding a soft assignment of k-means centroids.

Faces of one age and sex, or under one illumination, are nearer to each other than faces in general. The residual
removes what they share, so non-mated distances are about the same in a studio as in news images.
"""

import numpy as np
from numba import njit

from mien.arrays import FloatArray

_INVERSE_TEMPERATURE = 10  # Of the softmax over the cosines to the centroids.
_MIN_NORM = np.float32(1e-20)


class ClusterCentering:
    def __init__(self, centroids: FloatArray) -> None:
        self.centroids = centroids.astype(np.float16).astype(np.float32)  # (clusters, dimensions), at stored precision
        norms = np.maximum(np.linalg.norm(self.centroids, axis=1), _MIN_NORM)
        self._logit_scales = (_INVERSE_TEMPERATURE / norms).astype(np.float32)

    def subtract_centroids(self, vector: FloatArray) -> FloatArray:
        """Return the (dimensions,) unit `vector` minus a softmax-weighted mean of the centroids."""
        return _subtract_weighted_mean(vector, self.centroids, self._logit_scales)


@njit(nogil=True, cache=True, fastmath=True)
def _subtract_weighted_mean(vector: FloatArray, centroids: FloatArray, logit_scales: FloatArray) -> FloatArray:
    weighted_sum, total_weight = np.zeros_like(vector), np.float32(0)
    for index in range(len(centroids)):
        centroid, product = centroids[index], np.float32(0)
        for i in range(len(vector)):
            product += vector[i] * centroid[i]
        weight = np.exp(product * logit_scales[index])
        total_weight += weight
        for i in range(len(vector)):
            weighted_sum[i] += weight * centroid[i]
    for i in range(len(vector)):
        weighted_sum[i] = vector[i] - weighted_sum[i] / total_weight
    return weighted_sum
