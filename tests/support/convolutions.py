"""Random layers, and plain NumPy references for them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mien.inference.convolution import Convolution


def generate_array(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def generate_convolution(*shape, stride=1):
    return Convolution(generate_array(*shape), *generate_array(2, shape[0]), stride, ceiling=3)


def apply_activation(sums, convolution):
    sums = sums + convolution.biases
    return np.minimum(np.where(sums < 0, sums * convolution.slopes, sums), convolution.ceiling)


def extract_windows(tensor, stride):
    """Return (height, width, channels, 3, 3)."""
    return sliding_window_view(np.pad(tensor, ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))[::stride, ::stride]
