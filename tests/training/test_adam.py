import numpy as np
import pytest

from mien.training.adam import Adam


def test_first_step_has_the_size_of_the_learning_rate_whatever_the_gradient():
    parameter = np.zeros(2)
    Adam([parameter], [0.1], step_count=10).apply_gradients([np.array([1e-3, -50])])
    assert parameter == pytest.approx([-0.1, 0.1])


def test_adam_minimizes_a_badly_scaled_quadratic():
    parameter, minimum = np.zeros(2), np.array([1, -2])
    optimizer = Adam([parameter], [0.1], step_count=300)
    for _ in range(300):
        optimizer.apply_gradients([(parameter - minimum) * [1e3, 1e-3]])
    assert parameter == pytest.approx(minimum, abs=0.01)
