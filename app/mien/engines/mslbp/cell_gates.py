"""Block weights that depend on the face: logistic functions of a cell's histograms scale the cell's coordinates.

Training can then lower the weight of a cell that is shadowed, occluded or turned away from the camera.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from mien.arrays import FloatArray
from mien.engines.base import Arrays
from mien.engines.mslbp.descriptor import BIN_COUNT, CELL_COUNT
from mien.engines.mslbp.int8_matrix import Int8MatrixStack
from mien.engines.validation import read_array

GATE_COUNT = 2  # Per cell. Its weight is the product of their outputs.
_MAX_BIAS = 1000  # Fitted biases are below 10.


@dataclass(frozen=True)
class CellGates:
    weights: Int8MatrixStack  # (CELL_COUNT, GATE_COUNT, BIN_COUNT)
    biases: FloatArray  # (CELL_COUNT, GATE_COUNT)

    def to_arrays(self) -> Arrays:
        return {"gates": self.weights.values, "gates_steps": self.weights.scales, "gate_biases": self.biases}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        """Return None for a model that has no gates."""
        if arrays.keys().isdisjoint({"gates", "gates_steps", "gate_biases"}):
            return None
        return cls(
            Int8MatrixStack.from_arrays(arrays, "gates", (CELL_COUNT, GATE_COUNT, BIN_COUNT)),
            read_array(arrays, "gate_biases", np.float32, (CELL_COUNT, GATE_COUNT), -_MAX_BIAS, _MAX_BIAS),
        )


NO_GATES = CellGates(
    Int8MatrixStack.from_float(np.empty((CELL_COUNT, 0, BIN_COUNT), np.float32)), np.empty((CELL_COUNT, 0), np.float32)
)


@njit(cache=True)
def compute_gate_product(logits: FloatArray, biases: FloatArray) -> float:
    """Return the weight of a cell, given the products of its gates' weights and its centered, weighted features."""
    product = 1.0
    for gate in range(len(biases)):
        product /= 1 + math.exp(-logits[gate] - biases[gate])
    return product
