import numpy as np
import pytest

from mien.training.distillation import compute_distillation_loss, normalize_rows


def test_distillation_loss_gradient_matches_finite_differences():
    predictions, targets, direction = np.random.default_rng(0).normal(size=(3, 10, 30))
    targets = normalize_rows(targets)
    above, below = (compute_distillation_loss(predictions + step * direction, targets)[0] for step in (1e-5, -1e-5))
    gradient = compute_distillation_loss(predictions, targets)[1]
    assert (gradient * direction).sum() == pytest.approx((above - below) / 2e-5, rel=1e-4)
