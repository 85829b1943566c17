"""Training of a `ProjectionNetwork`: LDA, then Adam on the sum of the contrastive and the distillation loss."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.arrays import FloatArray
from mien.engines.mslbp.block_projection import STARTER_COMPONENT_COUNT
from mien.engines.mslbp.cell_gates import GATE_COUNT
from mien.engines.mslbp.descriptor import CELL_COUNT
from mien.engines.mslbp.engine import SYMMETRIC_SIZE, TEMPLATE_SIZE
from mien.training.adam import Adam
from mien.training.cell_subspaces import CellSubspaces
from mien.training.contrastive import compute_contrastive_loss
from mien.training.distillation import compute_distillation_loss, fit_head, normalize_rows
from mien.training.lda import fit_lda
from mien.training.projection_network import ProjectionNetwork, Samples

LDA_SHRINKAGE, LDA_VIEW_COUNT = 1.0, 7
PAIRS_PER_BATCH, MORPHS_PER_BATCH = 256, 256
AUGMENTED_FRACTION = 0.5  # Of the faces in a batch.
SINGLE_IMAGE_WEIGHT = 0.3  # An augmented copy is less informative than a second image.
CELL_DROPOUT_PROBABILITY = 0.1
DISTILLATION_WEIGHT, MORPH_DISTILLATION_WEIGHT = 40, 70  # Relative to the contrastive loss.
BASIS_LEARNING_RATE, GATE_LEARNING_RATE, PROJECTION_LEARNING_RATE, HEAD_LEARNING_RATE = 0.007, 0.03, 0.012, 0.02
_CHUNK_SIZE = 256  # Faces in one forward pass.


class TrainingSet(NamedTuple):
    samples: NDArray[np.int8]  # (views, faces, 2, cells, coordinates), with the original crops first
    targets: FloatArray  # (faces, dimensions), from the teacher


def train_projection_network(
    real_faces: TrainingSet,
    person_ids: NDArray[np.int64],
    morphs: TrainingSet,
    subspaces: CellSubspaces,
    step_count: int,
    rng: np.random.Generator,
) -> ProjectionNetwork:
    """`person_ids` labels `real_faces`, and is sorted. `morphs` take part in the distillation loss alone."""
    samples, targets = real_faces
    network = ProjectionNetwork(subspaces, rng)
    features = np.stack([_compute_features(network, view) for view in samples[:LDA_VIEW_COUNT]], axis=2)
    axis_counts = SYMMETRIC_SIZE, TEMPLATE_SIZE - SYMMETRIC_SIZE
    axes = np.concatenate([fit_lda(features[part], person_ids, axis_counts[part], LDA_SHRINKAGE) for part in range(2)])
    network.projection[:] = axes / axes.std()
    head = fit_head(compute_embeddings(network, samples[0]), targets)
    cell_rates = np.array([BASIS_LEARNING_RATE] * STARTER_COMPONENT_COUNT + [GATE_LEARNING_RATE] * GATE_COUNT, "f4")
    optimizer = Adam(network.parameters, [cell_rates, GATE_LEARNING_RATE, PROJECTION_LEARNING_RATE], step_count)
    head_optimizer = Adam([head], [HEAD_LEARNING_RATE], step_count)

    def differentiate_loss(batch_targets: FloatArray, embeddings: FloatArray) -> FloatArray:
        """Return the gradient with respect to `embeddings`, and update the head."""
        real, morphed = np.s_[:-MORPHS_PER_BATCH], np.s_[-MORPHS_PER_BATCH:]
        prediction_gradient = np.concatenate(
            [
                weight * compute_distillation_loss(embeddings[rows] @ head, batch_targets[rows])[1]
                for rows, weight in ((real, DISTILLATION_WEIGHT), (morphed, MORPH_DISTILLATION_WEIGHT))
            ]
        )
        gradient = prediction_gradient @ head.T
        gradient[real] += compute_contrastive_loss(embeddings[real])[1]
        head_optimizer.apply_gradients([embeddings.T @ prediction_gradient])
        return gradient

    for views, faces in islice(generate_batches(len(samples), person_ids, rng), step_count):
        morph_views, morph_indexes = rng.integers(morphs.samples.shape[:2], size=(MORPHS_PER_BATCH, 2)).T
        batch = np.concatenate([samples[views, faces], morphs.samples[morph_views, morph_indexes]])
        batch_targets = np.concatenate([targets[faces], morphs.targets[morph_indexes]])
        is_kept = rng.random((len(batch), CELL_COUNT)) > CELL_DROPOUT_PROBABILITY
        mask = is_kept.astype(np.float32).repeat(STARTER_COMPONENT_COUNT, axis=1)
        optimizer.apply_gradients(network.compute_gradients(batch, mask, partial(differentiate_loss, batch_targets)))
    return network


def generate_batches(
    view_count: int, person_ids: NDArray[np.int64], rng: np.random.Generator
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """Yield (2 * pairs,) view and face indexes. Rows i and i + pairs are mated, and are two images where possible."""
    _, starts, image_counts = np.unique(person_ids, return_index=True, return_counts=True)
    weights = np.where(image_counts > 1, 1 + np.log(image_counts), SINGLE_IMAGE_WEIGHT)
    pair_count = min(PAIRS_PER_BATCH, len(image_counts))
    while True:
        labels = rng.choice(len(image_counts), pair_count, replace=False, p=weights / weights.sum())
        count = image_counts[labels]
        first = rng.integers(count)
        second = (first + rng.integers(1, np.maximum(count, 2))) % count
        views = rng.integers(1, view_count, (2, pair_count)) * (rng.random((2, pair_count)) < AUGMENTED_FRACTION)
        is_duplicate = (count == 1) & (views[0] == views[1])
        views[1, is_duplicate] = ((views[0] + rng.integers(1, view_count, pair_count)) % view_count)[is_duplicate]
        yield views.ravel(), (starts[labels] + [first, second]).ravel()


def compute_embeddings(network: ProjectionNetwork, samples: Samples) -> FloatArray:
    """Return the (faces, TEMPLATE_SIZE) unit vectors."""
    return normalize_rows(network.project_features(_compute_features(network, samples)))


def _compute_features(network: ProjectionNetwork, samples: Samples) -> FloatArray:
    chunks = np.split(samples, range(_CHUNK_SIZE, len(samples), _CHUNK_SIZE))
    return np.concatenate([network.compute_features(chunk) for chunk in chunks], axis=1)
