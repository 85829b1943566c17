import numpy as np
import pytest

from mien.learning.pca import fit_pca


@pytest.mark.parametrize("shape", [(200, 12), (9, 300)])
def test_pca_axes_match_the_singular_vectors(shape):
    samples = np.random.default_rng(0).normal(3, 1, shape) * np.linspace(1, 4, shape[1])
    mean, axes, variances = fit_pca(samples)
    _, values, vectors = np.linalg.svd(samples - samples.mean(axis=0), full_matrices=False)
    rank = min(shape[0] - 1, shape[1])
    assert mean == pytest.approx(samples.mean(axis=0), rel=1e-5)
    assert variances == pytest.approx(values[:rank] ** 2 / (shape[0] - 1), rel=1e-4)
    assert abs(vectors[:rank] @ axes) == pytest.approx(np.eye(rank), abs=1e-3)


def test_pca_has_no_axes_for_identical_samples():
    assert fit_pca(np.ones((3, 5))).axes.shape == (5, 0)
