import numpy as np
import pytest

from mien.inference.convolution import (
    Convolution,
    DepthwiseLayer,
    PointwiseLayer,
    apply_depthwise,
    apply_pointwise,
    extract_patches,
)
from tests.support.convolutions import apply_activation, extract_windows, generate_array, generate_convolution


@pytest.mark.parametrize("uses_int16", [False, True])
@pytest.mark.parametrize(("shape", "output_count"), [((1, 1, 16), 16), ((5, 7, 64), 48), ((20, 19, 1024), 32)])
def test_apply_pointwise_equals_matrix_product(shape, output_count, uses_int16):
    tensor, convolution = generate_array(*shape), generate_convolution(output_count, shape[2], 1, 1)
    expected = apply_activation(tensor @ convolution.weights[:, :, 0, 0].T, convolution)
    output = apply_pointwise(PointwiseLayer.from_convolution(convolution, uses_int16=uses_int16), tensor)
    assert np.linalg.norm(output - expected) < (1e-3 if uses_int16 else 1e-5) * np.linalg.norm(expected)


@pytest.mark.parametrize("row", [np.zeros(64), np.full(64, 1e6), np.eye(64)[0] * -1e-6])
def test_int16_product_of_parallel_vectors_does_not_overflow(row):
    weights = np.tile(row.astype(np.float32), (16, 1))[:, :, None, None]
    layer = PointwiseLayer.from_convolution(Convolution(weights, np.zeros(16), np.ones(16)), uses_int16=True)
    np.testing.assert_allclose(apply_pointwise(layer, weights[0].reshape(1, 1, 64)), row @ row, rtol=1e-3)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shape", [(1, 1, 16), (7, 4, 32), (6, 9, 48)])
def test_apply_depthwise_equals_windowed_sum_in_each_band(shape, stride):
    tensor, convolution = generate_array(*shape), generate_convolution(shape[2], 1, 3, 3, stride=stride)
    sums = np.einsum("yxcij,cij->yxc", extract_windows(tensor, stride), convolution.weights[:, 0])
    layer, expected = DepthwiseLayer.from_convolution(convolution), apply_activation(sums, convolution)
    for first_row in range(len(expected)):
        output = apply_depthwise(layer, tensor, first_row, len(expected) - first_row)
        np.testing.assert_allclose(output, expected[first_row:], atol=1e-5)


@pytest.mark.parametrize("stride", [1, 2])
def test_pointwise_layer_on_patches_equals_full_convolution(stride):
    tensor, convolution = generate_array(6, 10, 3), generate_convolution(16, 3, 3, 3)
    sums = np.einsum("yxcij,ocij->yxo", extract_windows(tensor, stride), convolution.weights)
    patches = extract_patches(np.pad(tensor, ((1, 1), (1, 1), (0, 0))), stride)
    output = apply_pointwise(PointwiseLayer.from_convolution(convolution), patches)
    np.testing.assert_allclose(output, apply_activation(sums, convolution), atol=1e-5)


def test_layers_reject_shapes_that_would_read_out_of_bounds():
    depthwise = DepthwiseLayer.from_convolution(generate_convolution(16, 1, 3, 3))
    with pytest.raises(ValueError, match="do not agree"):
        apply_pointwise(PointwiseLayer.from_convolution(generate_convolution(16, 16, 1, 1)), generate_array(2, 2, 32))
    for shape, first_row in ((2, 2, 32), 0), ((2, 2, 16), 1):
        with pytest.raises(ValueError, match="do not agree"):
            apply_depthwise(depthwise, generate_array(*shape), first_row, 2)
