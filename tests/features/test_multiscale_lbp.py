import numpy as np

from mien.features.lbp import compute_lbp_codes
from mien.features.multiscale_lbp import compute_block_histograms, compute_multiscale_histogram


def test_block_histograms_are_in_row_major_order():
    codes = np.array([[0, 0, 1, 1], [0, 3, 1, 1], [2, 2, 3, 0], [2, 2, 1, 2]], np.uint8)
    assert compute_block_histograms(codes, 2, 4).tolist() == [[3, 0, 0, 1], [0, 4, 0, 0], [0, 0, 4, 0], [1, 1, 1, 1]]


def test_multiscale_histogram_normalizes_each_radius_by_its_area():
    image = np.random.default_rng(0).integers(256, size=(33, 28), dtype=np.uint8)
    expected = sum(
        compute_block_histograms(compute_lbp_codes(image, radius), 3, 256) / ((28 - 2 * radius) * (33 - 2 * radius))
        for radius in (3, 4, 5)
    )
    np.testing.assert_allclose(compute_multiscale_histogram(image, [(3, 3), (4, 4), (5, 5)], 3, 8), expected, rtol=1e-5)
