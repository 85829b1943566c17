import numpy as np
import pytest

from mien.learning.block_pca import count_components, fit_block_pca, project_blocks, truncate_bases


@pytest.mark.parametrize(("variance_fraction", "expected"), [(0.5, 1), (0.51, 2), (0.9, 3), (1, 4)])
def test_count_components_returns_the_minimum_for_the_variance_fraction(variance_fraction, expected):
    assert count_components(np.array([5, 3, 1.5, 0.5], np.float32), variance_fraction) == expected


def test_truncate_bases_keeps_a_separate_axis_count_per_block():
    histograms = np.random.default_rng(0).standard_normal((50, 3, 4), np.float32)
    histograms[:, 0, 0] *= 100  # One direction holds nearly all of the first block,
    histograms[:, 1] = 7  # and the second never varies.
    bases = truncate_bases(fit_block_pca(histograms), 0.99)
    coordinates = project_blocks(histograms, bases)
    assert bases.counts.tolist() == [1, 0, 4]
    centered = histograms[:, 2] - histograms[:, 2].mean(axis=0)
    np.testing.assert_allclose(np.linalg.norm(coordinates[:, 1:], axis=1), np.linalg.norm(centered, axis=1), rtol=1e-4)
