import numpy as np
import pytest

from mien.training.lda import fit_lda

PERSON_IDS = np.arange(200) // 2


@pytest.fixture
def samples():
    """Feature 0 encodes identity, feature 1 is noise of larger variance, and feature 2 is always 0."""
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(200, 4, 3)) * (0.1, 3, 0)
    samples[:, :, 0] += rng.normal(size=100)[PERSON_IDS, None]
    return samples.astype(np.float32)


def normalize_rows(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_lda_leading_axis_follows_identity_rather_than_variance(samples):
    assert abs(normalize_rows(fit_lda(samples, PERSON_IDS, 2, 0.01))[0, 0]) > 0.99
