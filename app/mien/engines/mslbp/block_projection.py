"""The first linear stage of `mslbp`: feature weights, PCA of each cell, and block weights (Nikisins 2013)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mien.arrays import FloatArray
from mien.engines.base import Arrays
from mien.engines.mslbp.cell_gates import NO_GATES, CellGates, compute_gate_product
from mien.engines.mslbp.descriptor import BIN_COUNT, CELL_COUNT, Descriptor
from mien.engines.mslbp.int8_matrix import Int8MatrixStack, multiply_pair
from mien.engines.validation import read_array
from mien.imaging.crop import Crop
from mien.learning.block_weights import BlockWeightOptions, fit_block_weights
from mien.learning.feature_weights import fit_feature_weights
from mien.learning.pair_sampling import MatedPairs
from mien.learning.pca import fit_pca

type _Int8Array = NDArray[np.int8]
# A `BlockProjection` as a kernel's argument, in the order in which `write_coordinates` unpacks it.
type ProjectionWeights = tuple[
    FloatArray, FloatArray, _Int8Array, FloatArray, _Int8Array, FloatArray, FloatArray, FloatArray
]

STARTER_COMPONENT_COUNT = 24
_REFIT_COMPONENT_COUNT = STARTER_COMPONENT_COUNT * 4 // 3

# Feature weights are damped: the next stage weights features too, and at full strength they reduce accuracy.
_MIN_FEATURE_WEIGHT, _FEATURE_WEIGHT_POWER = 0.1, 0.25
_BLOCK_WEIGHT_OPTIONS = BlockWeightOptions(iteration_count=100, shrinkage=1)
_MAX_BLOCK_WEIGHT_PAIRS = 600  # Fitting block weights is quadratic in the number of pairs.


@dataclass(frozen=True)
class BlockProjection:
    mean: FloatArray  # (CELL_COUNT, BIN_COUNT)
    feature_weights: FloatArray  # (CELL_COUNT, BIN_COUNT)
    bases: Int8MatrixStack  # (CELL_COUNT, components, BIN_COUNT)
    deviations: FloatArray  # (CELL_COUNT, components): the standard deviation along each axis
    block_weights: FloatArray  # (CELL_COUNT,)
    gates: CellGates | None = None

    def project_descriptor(self, descriptor: Descriptor) -> FloatArray:
        """Return (2, CELL_COUNT * components): the symmetric (left + right) and antisymmetric (left - right) parts."""
        coordinates = np.empty((2, self.deviations.size), np.float32)
        write_coordinates(self.weights, descriptor, 0, CELL_COUNT, coordinates)
        return coordinates

    @cached_property
    def weights(self) -> ProjectionWeights:
        gates = self.gates or NO_GATES
        return self.mean, self.feature_weights, *self.bases, *gates.weights, gates.biases, self.block_weights

    def to_arrays(self) -> Arrays:
        return {
            "mean": self.mean.astype(np.float16),
            "feature_weights": self.feature_weights.astype(np.float16),
            "bases": self.bases.values,
            "bases_steps": self.bases.scales,
            "deviations": self.deviations,
            "block_weights": self.block_weights,
            **(self.gates.to_arrays() if self.gates else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        bases = Int8MatrixStack.from_arrays(
            arrays, "bases", (CELL_COUNT, range(STARTER_COMPONENT_COUNT, _REFIT_COMPONENT_COUNT + 1, 2), BIN_COUNT)
        )
        # Descriptors are bytes. Feature weights exceed 0.5 after damping, and block weights average 1.
        return cls(
            read_array(arrays, "mean", np.float16, (CELL_COUNT, BIN_COUNT), 0, 255).astype(np.float32),
            read_array(arrays, "feature_weights", np.float16, (CELL_COUNT, BIN_COUNT), 0.5, 1).astype(np.float32),
            bases,
            read_array(arrays, "deviations", np.float32, bases.scales.shape, 0, 255 * BIN_COUNT),
            read_array(arrays, "block_weights", np.float32, (CELL_COUNT,), 0, CELL_COUNT + 1),
            CellGates.from_arrays(arrays),
        )


def compute_pair_descriptors(pairs: MatedPairs, describe_crop: Callable[[Crop], Descriptor]) -> Descriptor:
    """Return (CELL_COUNT, first or second, halves, BIN_COUNT). All left halves precede all right halves."""
    descriptors = np.empty((CELL_COUNT, 2, 2, len(pairs.first), BIN_COUNT), np.uint8)
    for side, pair in np.ndindex(2, len(pairs.first)):
        descriptors[:, side, :, pair] = describe_crop((pairs.first, pairs.second)[side][pair]).swapaxes(0, 1)
    return descriptors.reshape(CELL_COUNT, 2, -1, BIN_COUNT)


def fit_damped_feature_weights(halves: FloatArray) -> FloatArray:
    """Return the (BIN_COUNT,) weights of one cell, given its (first or second, halves, BIN_COUNT) histograms."""
    return np.asarray(np.maximum(fit_feature_weights(*halves), _MIN_FEATURE_WEIGHT) ** _FEATURE_WEIGHT_POWER)


def adapt_block_projection(
    prior: BlockProjection, descriptors: Descriptor, person_ids: NDArray[np.int64], gallery_weight: float
) -> BlockProjection:
    """Adapt `prior` to the mated pairs of `person_ids`, whose `descriptors` are from `compute_pair_descriptors`.

    The mean and the weights are `gallery_weight * fitted + (1 - gallery_weight) * prior`, with `gallery_weight` in
    [0, 1]. Each cell's basis spans the prior's axes, and the gallery's leading principal axes orthogonal to them.
    """

    def blend_with_prior(fitted_value: FloatArray, prior_values: FloatArray) -> FloatArray:
        return gallery_weight * fitted_value + (1 - gallery_weight) * prior_values

    mean, weights = np.empty((2, CELL_COUNT, BIN_COUNT), np.float32)
    axes = np.zeros((CELL_COUNT, _REFIT_COMPONENT_COUNT, BIN_COUNT), np.float32)
    deviations = np.zeros(axes.shape[:2], np.float32)
    coordinates = np.empty((2, len(person_ids), CELL_COUNT, 2 * _REFIT_COMPONENT_COUNT), np.float32)
    for cell, prior_axes in enumerate(prior.bases.to_float() * prior.feature_weights[:, None]):
        halves = descriptors[cell].astype(np.float32)
        mean[cell] = blend_with_prior(halves.mean(axis=(0, 1)), prior.mean[cell])
        weights[cell] = blend_with_prior(fit_damped_feature_weights(halves), prior.feature_weights[cell])
        features = ((halves - mean[cell]) * weights[cell]).reshape(-1, BIN_COUNT)
        kept_axes = np.linalg.qr((prior_axes / weights[cell]).T).Q
        added_axes = fit_pca(features - features @ kept_axes @ kept_axes.T).axes
        cell_axes = np.hstack([kept_axes, added_axes]).T[:_REFIT_COMPONENT_COUNT]
        axes[cell, : len(cell_axes)] = cell_axes
        projected = features @ axes[cell].T
        deviations[cell] = projected.std(axis=0)
        coordinates[:, :, cell] = np.concatenate(np.split(projected.reshape(*halves.shape[:2], -1), 2, axis=1), axis=2)
    first_coordinates, second_coordinates = coordinates[:, :_MAX_BLOCK_WEIGHT_PAIRS]
    block_weights = fit_block_weights(
        first_coordinates, second_coordinates, person_ids[:_MAX_BLOCK_WEIGHT_PAIRS], _BLOCK_WEIGHT_OPTIONS
    ).weights
    block_weights = blend_with_prior(block_weights, prior.block_weights)
    adapted = BlockProjection.from_arrays(
        BlockProjection(mean, weights, Int8MatrixStack.from_float(axes), deviations, block_weights).to_arrays()
    )
    return replace(adapted, gates=_transfer_gates(prior, adapted))


def _transfer_gates(old: BlockProjection, new: BlockProjection) -> CellGates | None:
    """Return gates that give, on `new`'s centered and weighted features, what `old.gates` give on `old`'s."""
    if old.gates is None:
        return None
    weights = old.gates.weights.to_float() * old.feature_weights[:, None]
    return CellGates(
        Int8MatrixStack.from_float(weights / new.feature_weights[:, None]),
        old.gates.biases + np.matvec(weights, new.mean - old.mean),
    )


def transfer_projection(projection: FloatArray, old: BlockProjection, new: BlockProjection) -> FloatArray:
    """Return the least-squares equivalent, on `new`'s output, of the (outputs, features) `projection` on `old`'s."""
    old_bases = old.bases.to_float() * (old.feature_weights / new.feature_weights)[:, None]
    basis_change = (
        old_bases @ new.bases.to_float().swapaxes(1, 2) * (old.block_weights / new.block_weights)[:, None, None]
    )
    cell_projections = projection.reshape(len(projection), CELL_COUNT, -1).swapaxes(0, 1)
    return (cell_projections @ basis_change).swapaxes(0, 1).reshape(len(projection), -1)


@njit(nogil=True, cache=True)
def write_coordinates(
    arrays: ProjectionWeights, halves: Descriptor, start: int, stop: int, coordinates: FloatArray
) -> None:
    """Write the part of `BlockProjection.project_descriptor` that belongs to the cells from `start` to `stop`."""
    mean, weights, values, scales, gate_values, gate_scales, gate_biases, block_weights = arrays
    component_count, logits = values.shape[1], np.empty((2, gate_biases.shape[1]), np.float32)
    combined = coordinates.reshape(2, len(values), component_count)
    features, products = np.empty((2, mean.shape[1]), np.float32), np.empty((2, component_count), np.float32)
    for cell in range(start, stop):
        for half in range(2):
            for i in range(mean.shape[1]):
                features[half, i] = (np.float32(halves[half, cell, i]) - mean[cell, i]) * weights[cell, i]
        multiply_pair(values[cell], scales[cell], features, products)
        multiply_pair(gate_values[cell], gate_scales[cell], features, logits)
        left_weight = block_weights[cell] * compute_gate_product(logits[0], gate_biases[cell])
        right_weight = block_weights[cell] * compute_gate_product(logits[1], gate_biases[cell])
        for axis in range(component_count):
            left, right = products[0, axis] * left_weight, products[1, axis] * right_weight
            combined[0, cell, axis], combined[1, cell, axis] = left + right, left - right
