import numpy as np
import pytest

from mien.matching.distance import Metric, compute_distances
from mien.matching.quantization import compute_distance_scale, quantize_unit_vectors, quantize_vectors


@pytest.mark.parametrize("template_size", [128, 256])
def test_quantized_distance_is_one_for_independent_vectors_of_any_norm(template_size):
    vectors = np.random.default_rng(0).standard_normal((200, template_size), np.float32)
    distances = compute_distances(
        Metric.L1, quantize_vectors(vectors[:100] / 1000), quantize_vectors(vectors[100:] * 50)
    ) * compute_distance_scale(template_size)
    assert distances.mean() == pytest.approx(1, abs=0.01)


def test_quantize_vectors_saturates_outliers_and_accepts_zero_vectors():
    vectors = np.zeros((2, 64), np.float32)
    vectors[0, :2] = 1, -1
    assert quantize_vectors(vectors)[:, :3].tolist() == [[255, 0, 128], [128, 128, 128]]


def test_l2_distance_between_unit_vector_templates_follows_the_cosine():
    vectors = np.random.default_rng(0).standard_normal((50, 128), np.float32) + 0.5
    templates, units = quantize_unit_vectors(vectors), vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    distances = compute_distances(Metric.L2, templates, templates) * compute_distance_scale(128, Metric.L2)
    np.testing.assert_allclose(1 - distances**2, units @ units.T, atol=0.01)
