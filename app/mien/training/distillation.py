"""Knowledge distillation: a linear head on the student's embedding is trained to predict a teacher network's."""

import numpy as np

from mien.arrays import FloatArray
from mien.matching.distance import Templates
from mien.matching.quantization import ZERO_POINT


def normalize_rows(vectors: FloatArray) -> FloatArray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def compute_teacher_targets(templates: Templates) -> FloatArray:
    """Return the teacher's (faces, dimensions) `templates` as unit vectors, without the direction that they share."""
    directions = normalize_rows(templates.astype(np.float32) - ZERO_POINT)
    return normalize_rows(directions - directions.mean(axis=0))


def fit_head(embeddings: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the ridge regression from the unit `embeddings` to `targets`, scaled to a standard deviation of 1."""
    identity = np.eye(embeddings.shape[1], dtype=np.float32)
    head = np.linalg.solve(embeddings.T @ embeddings + identity, embeddings.T @ targets)
    return np.asarray(head / head.std())


def compute_distillation_loss(predictions: FloatArray, targets: FloatArray) -> tuple[float, FloatArray]:
    """Return the mean cosine distance from `predictions` to the unit `targets`, and its gradient."""
    norms = np.linalg.norm(predictions, axis=1, keepdims=True)
    cosines = (predictions * targets).sum(axis=1, keepdims=True) / norms
    return 1 - float(cosines.mean()), (predictions / norms * cosines - targets) / (norms * len(targets))
