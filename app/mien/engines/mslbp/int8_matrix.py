"""Matrices quantized to int8. Encoding a face is bound by memory bandwidth, so smaller weights are faster."""

from typing import NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mien.arrays import FloatArray
from mien.engines.validation import Arrays, read_array
from mien.inference.simd import (
    LANE_BYTES,
    LANE_COUNT,
    PREFETCH_BYTES,
    add_product,
    get_address,
    load_int8_values,
    load_vector,
    multiply_lanes,
    prefetch_line,
    sum_lanes,
)

_MAX_VALUE = 127
_MAX_SCALE = 100  # Fitted scales are below 0.01. With this bound, no product of a model overflows float32.


class Int8MatrixStack(NamedTuple):
    """A stack of matrices, with symmetric quantization and one scale per row."""

    values: NDArray[np.int8]  # (matrices, outputs, inputs), with an even number of outputs
    scales: FloatArray  # (matrices, outputs)

    @classmethod
    def from_float(cls, weights: FloatArray) -> Self:
        scales = np.maximum(np.abs(weights).max(axis=2) / _MAX_VALUE, np.finfo(np.float32).tiny).astype(np.float32)
        return cls(np.rint(weights / scales[:, :, None]).astype(np.int8, order="C"), scales)

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str, shape: tuple[int, int | range, int]) -> Self:
        """Read and validate the arrays `name` and `name`_steps. `shape` must allow only even output counts."""
        values = read_array(arrays, name, np.int8, shape)
        min_scale = float(np.finfo(np.float32).tiny)
        return cls(values, read_array(arrays, f"{name}_steps", np.float32, values.shape[:2], min_scale, _MAX_SCALE))

    def to_float(self) -> FloatArray:
        return self.values * self.scales[:, :, None]


@njit(nogil=True, cache=True)
def multiply_pair(values: NDArray[np.int8], scales: FloatArray, pair: FloatArray, products: FloatArray) -> None:
    """Multiply one matrix of a stack by the (2, inputs) `pair` in one pass, and write the (2, outputs) `products`."""
    output_count, input_count = values.shape
    if (
        pair.shape != (2, input_count)
        or products.shape != (2, output_count)
        or input_count < LANE_COUNT
        or output_count % 2
    ):
        raise ValueError("The shapes of the matrix and the vectors do not agree.")
    # A row's last vector overlaps the one before it, so its inputs are zero where they do.
    last_start, last_inputs = input_count - LANE_COUNT, np.zeros((2, LANE_COUNT), np.float32)
    for lane in range(-input_count % LANE_COUNT, LANE_COUNT):
        last_inputs[0, lane], last_inputs[1, lane] = pair[0, last_start + lane], pair[1, last_start + lane]
    for row in range(0, output_count, 2):
        address = get_address(values, row)
        even, odd = load_int8_values(address + last_start), load_int8_values(address + input_count + last_start)
        first, second = load_vector(get_address(last_inputs, 0)), load_vector(get_address(last_inputs, 1))
        a, b = multiply_lanes(even, first), multiply_lanes(odd, first)
        c, d = multiply_lanes(even, second), multiply_lanes(odd, second)
        for start in range(0, last_start, LANE_COUNT):
            prefetch_line(address + 2 * start + PREFETCH_BYTES)
            even, odd = load_int8_values(address + start), load_int8_values(address + input_count + start)
            first = load_vector(get_address(pair, 0) + start * LANE_BYTES)
            second = load_vector(get_address(pair, 1) + start * LANE_BYTES)
            a, b = add_product(a, even, first), add_product(b, odd, first)
            c, d = add_product(c, even, second), add_product(d, odd, second)
        products[0, row], products[0, row + 1] = sum_lanes(a) * scales[row], sum_lanes(b) * scales[row + 1]
        products[1, row], products[1, row + 1] = sum_lanes(c) * scales[row], sum_lanes(d) * scales[row + 1]
