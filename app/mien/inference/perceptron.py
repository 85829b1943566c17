"""Multilayer perceptrons on one input vector, which are too small to repay a BLAS call.

Reading the weights takes longer than the arithmetic, so they stay in float16, in the order in which they are read.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mien.arrays import FloatArray
from mien.inference.simd import (
    HALF_FLOAT_EXPONENT_OFFSET,
    LANE_COUNT,
    PREFETCH_BYTES,
    SHORT_VECTOR_BYTES,
    add_product,
    broadcast_lane,
    get_address,
    load_half_floats,
    load_vector,
    prefetch_line,
    store_vector,
)

_PANEL_WIDTH = 2 * LANE_COUNT  # The outputs that are summed in one pass over the inputs.
_MAX_HALF_FLOAT_EXPONENT = np.finfo(np.float16).maxexp
# Every scale is a power of two, so none changes a result. They keep all values normal: subnormal arithmetic is slow.
_INPUT_EXPONENT = 64


class Perceptron:
    """Each of `layers` is (inputs + 1, outputs), with the biases in the last row. All but the last have a ReLU."""

    def __init__(self, layers: Iterable[NDArray[np.floating[Any]]]) -> None:
        self.layers = [layer.astype(np.float16) for layer in layers]
        if [layer.shape[1] + 1 for layer in self.layers[:-1]] != [len(layer) for layer in self.layers[1:]]:
            raise ValueError("The shapes of consecutive layers do not agree.")
        exponents = _MAX_HALF_FLOAT_EXPONENT - np.frexp([np.abs(layer).max() for layer in self.layers])[1]
        self._panels = np.concatenate(list(map(_pack_panels, self.layers, exponents, strict=True)))
        self._sizes = np.array([len(self.layers[0]) - 1, *(layer.shape[1] for layer in self.layers)])
        self._output_scales = np.ldexp(np.float32(1), HALF_FLOAT_EXPONENT_OFFSET - _INPUT_EXPONENT - exponents)

    @classmethod
    def load_weights(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(arrays.values())

    def save_weights(self, path: Path) -> None:
        np.savez_compressed(path, *self.layers, allow_pickle=False)

    def compute_outputs(self, inputs: FloatArray) -> FloatArray:
        return _apply_layers(self._panels, self._sizes, self._output_scales, inputs)


load_cached_perceptron = cache(Perceptron.load_weights)


def _pack_panels(layer: NDArray[np.float16], exponent: int) -> NDArray[np.int16]:
    """Return the bits of `layer * 2**exponent` as (panels * (1 + inputs), _PANEL_WIDTH), with the biases first."""
    padded = np.pad(np.roll(np.ldexp(layer, exponent), 1, axis=0), ((0, 0), (0, -layer.shape[1] % _PANEL_WIDTH)))
    return np.ascontiguousarray(np.vstack(np.hsplit(padded, padded.shape[1] // _PANEL_WIDTH))).view(np.int16)


@njit(nogil=True, cache=True)
def _apply_layers(
    panels: NDArray[np.int16], sizes: NDArray[np.intp], output_scales: FloatArray, inputs: FloatArray
) -> FloatArray:
    if len(inputs) != sizes[0]:
        raise ValueError("The shapes of the inputs and the first layer do not agree.")
    address, input_scale = get_address(panels, 0), np.float32(2.0**_INPUT_EXPONENT)
    factors, outputs = np.empty(1 + sizes.max(), np.float32), np.empty(sizes.max() + _PANEL_WIDTH, np.float32)
    factors[0] = input_scale
    for row in range(len(inputs)):
        factors[1 + row] = inputs[row] * input_scale
    for layer in range(len(output_scales)):
        outputs[:] = 0
        for column in range(0, sizes[layer + 1], _PANEL_WIDTH):
            left = right = load_vector(get_address(outputs, column))
            for row in range(1 + sizes[layer]):
                prefetch_line(address + PREFETCH_BYTES)
                factor = broadcast_lane(get_address(factors, row))
                left = add_product(left, factor, load_half_floats(address))
                right = add_product(right, factor, load_half_floats(address + SHORT_VECTOR_BYTES))
                address += 2 * SHORT_VECTOR_BYTES
            store_vector(get_address(outputs, column), left)
            store_vector(get_address(outputs, column + LANE_COUNT), right)
        for column in range(sizes[layer + 1]):
            outputs[column] *= output_scales[layer]
            factors[1 + column] = max(outputs[column], np.float32(0)) * input_scale
    return outputs[: sizes[-1]]
