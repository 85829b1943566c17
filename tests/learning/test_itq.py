import numpy as np

from mien.learning.itq import compute_sign_bits, fit_itq_rotation
from mien.matching.distance import Metric, compute_distances


def test_sign_bits_have_a_hamming_distance_proportional_to_the_angle():
    angles = np.linspace(0, np.pi, 7)
    points = np.zeros((7, 16), np.float32)
    points[:, 0], points[:, 1] = np.cos(angles), np.sin(angles)
    codes = compute_sign_bits(points, fit_itq_rotation(points, 2048, 0))
    np.testing.assert_allclose(compute_distances(Metric.HAMMING, codes[:1], codes)[0] / 2048, angles / np.pi, atol=0.04)


def test_itq_rotation_reduces_quantization_error_and_stays_orthonormal():
    points = np.random.default_rng(1).standard_normal((100, 16), np.float32)
    initial, fitted = (fit_itq_rotation(points, 64, iterations) for iterations in (0, 10))
    assert np.abs(points @ fitted).sum() > 1.02 * np.abs(points @ initial).sum()
    np.testing.assert_allclose(fitted @ fitted.T, np.eye(16), atol=1e-5)
