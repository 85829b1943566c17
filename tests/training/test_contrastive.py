import numpy as np
import pytest

from mien.training.contrastive import compute_contrastive_loss


def test_contrastive_loss_gradient_matches_finite_differences():
    vectors, direction = np.random.default_rng(0).normal(size=(2, 10, 30))
    above, below = (compute_contrastive_loss(vectors + step * direction)[0] for step in (1e-5, -1e-5))
    assert (compute_contrastive_loss(vectors)[1] * direction).sum() == pytest.approx((above - below) / 2e-5, rel=1e-4)
