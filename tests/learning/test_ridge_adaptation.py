import numpy as np
import pytest

from mien.learning.ridge_adaptation import adapt_projection

PERSON_IDS = np.arange(200) // 2


@pytest.fixture
def samples():
    """Feature 0 encodes identity, feature 1 is noise of larger variance, and feature 2 is always 0."""
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(200, 4, 3)) * (0.1, 3, 0)
    samples[:, :, 0] += rng.normal(size=100)[PERSON_IDS, None]
    return samples.astype(np.float32)


def test_adapt_projection_suppresses_within_class_noise_and_keeps_unseen_directions(samples):
    identity, noise, unseen = adapt_projection(np.ones((1, 3), np.float32), samples, PERSON_IDS, 0.1)[0]
    assert identity > 0.7
    assert abs(noise) < 0.3
    assert unseen == 1
