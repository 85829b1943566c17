import numpy as np
import pytest

from mien.engines.mslbp.int8_matrix import Int8MatrixStack, multiply_pair


@pytest.mark.parametrize("input_count", [32, 71, 472, 2016])
def test_multiply_pair_matches_float_multiplication(input_count):
    rng = np.random.default_rng(0)
    matrices = Int8MatrixStack.from_float(rng.standard_normal((1, 6, input_count), np.float32))
    pair, products = rng.standard_normal((2, input_count), np.float32), np.empty((2, 6), np.float32)
    multiply_pair(matrices.values[0], matrices.scales[0], pair, products)
    assert products == pytest.approx(pair @ matrices.to_float()[0].T, abs=1e-4)


def test_from_float_scales_each_row_separately():
    weights = np.array([[[1000, -400, 3], [0.001, 0.0004, 0], [0, 0, 0], [1, 1, 1]]], np.float32)
    errors = abs(Int8MatrixStack.from_float(weights).to_float() - weights)
    assert (errors <= abs(weights).max(axis=2, keepdims=True) / 250).all()
