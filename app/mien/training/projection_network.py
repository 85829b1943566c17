"""The starter's cell bases, gates and projection as one differentiable function of the subspace coordinates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.arrays import FloatArray
from mien.engines.mslbp.block_projection import STARTER_COMPONENT_COUNT, BlockProjection
from mien.engines.mslbp.cell_gates import GATE_COUNT, CellGates
from mien.engines.mslbp.descriptor import CELL_COUNT
from mien.engines.mslbp.engine import SYMMETRIC_SIZE, TEMPLATE_SIZE
from mien.engines.mslbp.int8_matrix import Int8MatrixStack
from mien.training.cell_subspaces import STEPS_PER_DEVIATION, SUBSPACE_SIZE, CellSubspaces

type Samples = NDArray[np.int8]  # (faces, 2, CELL_COUNT, SUBSPACE_SIZE)

_COMPONENTS, _GATES = np.s_[..., :STARTER_COMPONENT_COUNT], np.s_[..., STARTER_COMPONENT_COUNT:]
_INITIAL_GATE_STD = 0.02  # Breaks the symmetry between the gates of a cell.


class _Activations(NamedTuple):
    inputs: FloatArray  # (CELL_COUNT, 2 * faces, SUBSPACE_SIZE)
    gates: FloatArray  # (CELL_COUNT, 2 * faces, GATE_COUNT)
    gated: FloatArray  # (CELL_COUNT, 2 * faces, components)
    features: FloatArray  # (2, faces, CELL_COUNT * components): the sum and the difference of the halves


class ProjectionNetwork:
    """Starts as block PCA with uniform gates. The caller initializes `projection`."""

    def __init__(self, subspaces: CellSubspaces, rng: np.random.Generator) -> None:
        self._subspaces = subspaces
        # Whitening is undone, so that Adam's uniform steps favor the axes of large variance.
        relative_deviations = subspaces.deviations / subspaces.deviations[_COMPONENTS].mean()
        self._input_scales = relative_deviations[:, :, None] / STEPS_PER_DEVIATION
        identity = np.eye(SUBSPACE_SIZE, STARTER_COMPONENT_COUNT + GATE_COUNT, dtype=np.float32)
        self.cell_weights = np.tile(identity, (CELL_COUNT, 1, 1))
        self.cell_weights[_GATES] = rng.normal(0, _INITIAL_GATE_STD, self.cell_weights[_GATES].shape)
        self.gate_biases = np.ones((CELL_COUNT, GATE_COUNT), np.float32)
        self.projection = np.zeros((TEMPLATE_SIZE, CELL_COUNT * STARTER_COMPONENT_COUNT), np.float32)

    @property
    def parameters(self) -> list[FloatArray]:
        return [self.cell_weights, self.gate_biases, self.projection]

    def compute_features(self, samples: Samples) -> FloatArray:
        """Return the (2, faces, features) inputs of the projection."""
        return self._compute_activations(samples).features

    def project_features(self, features: FloatArray) -> FloatArray:
        """Return the (faces, TEMPLATE_SIZE) embeddings, not normalized."""
        symmetric, antisymmetric = np.split(self.projection, [SYMMETRIC_SIZE])
        return np.hstack([features[0] @ symmetric.T, features[1] @ antisymmetric.T])

    def compute_gradients(
        self, samples: Samples, dropout_mask: FloatArray, differentiate_loss: Callable[[FloatArray], FloatArray]
    ) -> list[FloatArray]:
        """Return the gradient of each of `parameters`, given a function from the embeddings to their gradient.

        `dropout_mask` multiplies the (faces, features) sums and differences of the halves.
        """
        inputs, gates, gated, features = self._compute_activations(samples)
        features *= dropout_mask
        output_gradients = np.hsplit(differentiate_loss(self.project_features(features)), [SYMMETRIC_SIZE])
        projection_gradient = np.concatenate([output_gradients[part].T @ features[part] for part in range(2)])
        sums, differences = (
            (gradient @ part * dropout_mask).reshape(len(samples), CELL_COUNT, -1).swapaxes(0, 1)
            for gradient, part in zip(output_gradients, np.split(self.projection, [SYMMETRIC_SIZE]), strict=True)
        )
        gated_gradient = np.stack([sums + differences, sums - differences], axis=2).reshape(gated.shape)
        logit_gradient = np.einsum("cnk,cnk->cn", gated_gradient, gated)[..., None] * (1 - gates)
        cell_gradient = np.concatenate([gated_gradient * gates.prod(axis=2, keepdims=True), logit_gradient], axis=2)
        weight_gradient = inputs.swapaxes(1, 2) @ cell_gradient * self._input_scales
        return [weight_gradient, logit_gradient.sum(axis=1), projection_gradient]

    def export_stages(self) -> tuple[BlockProjection, Int8MatrixStack]:
        """Return the same function of a descriptor, up to scale: orthonormal bases, block weights and a projection."""
        subspaces = self._subspaces
        weights = self.cell_weights * self._input_scales * STEPS_PER_DEVIATION / subspaces.deviations[:, :, None]
        bases, triangles = np.linalg.qr(weights[_COMPONENTS])
        cell_projections = self.projection.reshape(TEMPLATE_SIZE, CELL_COUNT, -1).swapaxes(0, 1) @ triangles.mT
        norms = np.linalg.norm(cell_projections, axis=(1, 2))
        projection = (cell_projections / norms[:, None, None]).swapaxes(0, 1).reshape(1, TEMPLATE_SIZE, -1)
        block_projection = BlockProjection(
            subspaces.mean,
            subspaces.feature_weights,
            Int8MatrixStack.from_float((subspaces.axes @ bases).mT),
            np.linalg.norm(bases * subspaces.deviations[:, :, None], axis=1),
            norms / norms.mean(),
            CellGates(Int8MatrixStack.from_float((subspaces.axes @ weights[_GATES]).mT), self.gate_biases),
        )
        return block_projection, Int8MatrixStack.from_float(projection)

    def _compute_activations(self, samples: Samples) -> _Activations:
        inputs = samples.astype(self.cell_weights.dtype).reshape(-1, CELL_COUNT, SUBSPACE_SIZE).swapaxes(0, 1)
        outputs = inputs @ (self.cell_weights * self._input_scales)
        gates = (1 + np.tanh((outputs[_GATES] + self.gate_biases[:, None]) / 2)) / 2  # The logistic function.
        gated = outputs[_COMPONENTS] * gates.prod(axis=2, keepdims=True)
        left, right = gated.reshape(CELL_COUNT, len(samples), 2, -1).transpose(2, 1, 0, 3)
        return _Activations(inputs, gates, gated, np.array([left + right, left - right]).reshape(2, len(samples), -1))
