from itertools import pairwise

import numpy as np
import pytest

from mien.inference.perceptron import Perceptron
from tests.support.convolutions import generate_array


@pytest.mark.parametrize("sizes", [(2, 16), (64, 5), (428, 128), (648, 96, 8), (20, 33, 70, 1)])
def test_perceptron_equals_matrix_products(sizes):
    network = Perceptron(generate_array(inputs + 1, outputs) / inputs**0.5 for inputs, outputs in pairwise(sizes))
    inputs = activations = generate_array(sizes[0])
    for layer in network.layers:
        expected = np.append(activations, 1.0) @ layer
        activations = np.maximum(expected, 0)
    np.testing.assert_allclose(network.compute_outputs(inputs), expected, atol=1e-5)


@pytest.mark.parametrize("max_weight", [0, 1e-7, 1, 60, np.inf])
def test_perceptron_reads_every_float16_weight_exactly(max_weight):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    weights = values[np.isfinite(values) & (np.abs(values) <= max_weight)]
    network = Perceptron([np.array([weights, np.zeros_like(weights)])])
    np.testing.assert_array_equal(network.compute_outputs(np.ones(1, np.float32)), weights)


def test_perceptron_is_unchanged_by_saving(tmp_path):
    network, inputs = Perceptron([generate_array(9, 40), generate_array(41, 3)]), generate_array(8)
    network.save_weights(tmp_path / "network.npz")
    outputs = Perceptron.load_weights(tmp_path / "network.npz").compute_outputs(inputs)
    np.testing.assert_array_equal(outputs, network.compute_outputs(inputs))


def test_perceptron_rejects_input_of_another_size():
    with pytest.raises(ValueError, match="do not agree"):
        Perceptron([generate_array(7, 16)]).compute_outputs(generate_array(4))


def test_perceptron_rejects_layers_that_do_not_fit():
    with pytest.raises(ValueError, match="do not agree"):
        Perceptron([generate_array(7, 16), generate_array(16, 2)])
