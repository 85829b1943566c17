"""Training of the network in `vision.condition`. Requires scikit-learn, from the `train` dependency group."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from mien.arrays import FloatArray, make_read_only
from mien.engines.base import Model
from mien.features.band_energies import compute_band_energies
from mien.imaging.crop import Crop
from mien.inference.perceptron import Perceptron
from mien.matching.calibration import MILD_CONDITION_SCORE
from mien.training.crops import measure_similarity
from mien.training.perceptrons import train_regressor
from mien.training.synthetic_conditions import sample_condition
from mien.vision.condition import CaptureCondition

_FACES_PER_CONDITION = 12
_BLUR_DETAIL_FACTOR = 2.2  # A Gaussian blur removes as much detail as pixels of this many sigmas do.
_LOSS_WEIGHTS = np.array(CaptureCondition(score=12, mask=2, dark_lenses=2, detail_size=12, pixel_size=8), np.float32)
_HIDDEN_LAYER_SIZES, _L2_PENALTY = (128, 64), 0.03


def generate_samples(
    crops: Sequence[Crop],
    person_ids: NDArray[np.int64],
    sensitive_model: Model,
    robust_model: Model,
    condition_count: int,
) -> tuple[FloatArray, FloatArray]:
    """Degrade several people alike under each condition. Return (samples, features) and (samples, outputs) targets.

    The target score is the mean similarity of those people. `sensitive_model` reveals any condition, and sets the score
    up to MILD_CONDITION_SCORE. A higher one is from `robust_model`.
    """
    rng, features, targets = np.random.default_rng(0), [], []
    _, starts, image_counts = np.unique(person_ids, return_index=True, return_counts=True)  # `person_ids` is sorted.
    for _ in range(condition_count):
        condition, labels = sample_condition(rng), rng.choice(len(starts), _FACES_PER_CONDITION, replace=False)
        images = [
            condition.degrade_face(crops[index].gray_pixels[:, :: rng.choice((-1, 1))], rng)
            for index in starts[labels] + rng.integers(image_counts[labels])
        ]
        sensitive_score, robust_score = (measure_similarity(each, images) for each in (sensitive_model, robust_model))
        target = CaptureCondition(
            score=max(min(sensitive_score, MILD_CONDITION_SCORE), robust_score),
            mask=condition.has_mask,
            dark_lenses=condition.has_dark_lenses,
            detail_size=max(_BLUR_DETAIL_FACTOR * condition.blur_sigma, condition.pixel_size),
            pixel_size=condition.pixel_size,
        )
        features += [compute_band_energies(make_read_only(image)) for image in images]
        targets += [target] * len(images)
    return np.array(features), np.array(targets, np.float32)


def train_condition_network(
    features: FloatArray, targets: FloatArray, epoch_count: int, log: Callable[[str], None]
) -> Perceptron:
    return train_regressor(features, targets, _LOSS_WEIGHTS, _HIDDEN_LAYER_SIZES, _L2_PENALTY, epoch_count, log)
