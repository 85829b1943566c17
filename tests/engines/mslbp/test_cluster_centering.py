import numpy as np

from mien.engines.mslbp.cluster_centering import ClusterCentering
from mien.training.mslbp_starter import fit_centroids


def normalize_rows(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_subtract_centroids_decorrelates_vectors_of_one_cluster():
    rng = np.random.default_rng(0)
    vectors = normalize_rows(rng.normal(size=(400, 64)) + rng.normal(size=(2, 64))[np.arange(400) % 2]).astype(
        np.float32
    )
    before = vectors[::2]
    after = normalize_rows(np.array(list(map(ClusterCentering(fit_centroids(vectors, 8)).subtract_centroids, before))))
    assert (before @ before.T).mean() > 0.3
    assert (after @ after.T).mean() < 0.02
