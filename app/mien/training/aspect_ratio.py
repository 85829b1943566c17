"""Training of the network in `vision.aspect_ratio`. Requires scikit-learn, from the `train` dependency group."""

import cmath
import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from sklearn.neural_network import MLPRegressor  # type: ignore  # Untyped, and optional.

from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform
from mien.training.aligner_augmentation import FaceAugmenter
from mien.training.aligner_labels import CANVAS_GEOMETRY, GROUND_TRUTH, TrainingFace
from mien.training.perceptrons import anneal_learning_rate, export_perceptron
from mien.vision.alignment import Aligner, extract_features
from mien.vision.aspect_ratio import AspectRatioEstimator

_MAX_LOG_WIDTH_SCALE = 0.5
_TARGET_SCALE = 0.25  # Gives the targets about unit variance.
_ROLL_STD_RADIANS = 0.1
_MASK_PROBABILITY = 0.2
# A surgical mask, in face coordinates.
_MASK_OUTLINE = (-1 + 0.5j, 0.3j, 1 + 0.5j, 0.9 + 1.3j, 0.4 + 1.75j, -0.4 + 1.75j, -0.9 + 1.3j)
_MASK_JITTER = 0.07
_PLEAT_POINTS, _PLEAT_ROW_RANGE, _MAX_PLEAT_COUNT = (-0.8, 0.05j, 0.8), (0.6, 1.4), 4
_HIDDEN_LAYER_SIZES = (128, 64)
_BATCH_SIZE = 256
_L2_PENALTY = 0.1


def train_aspect_ratio_estimator(
    faces: Sequence[TrainingFace], epoch_count: int, log: Callable[[str], None]
) -> AspectRatioEstimator:
    """Learn the logarithm of a random horizontal scaling of each face. `log` receives each epoch's loss."""
    rng, aligner = np.random.default_rng(0), Aligner.load()
    augmenter = FaceAugmenter(rng)
    network = MLPRegressor(
        hidden_layer_sizes=_HIDDEN_LAYER_SIZES, batch_size=_BATCH_SIZE, alpha=_L2_PENALTY, random_state=0
    )
    for epoch in range(epoch_count):
        targets = rng.uniform(-_MAX_LOG_WIDTH_SCALE, _MAX_LOG_WIDTH_SCALE, len(faces)).astype(np.float32)
        features = [
            _extract_scaled_features(
                aligner, augmenter.augment_face(_occlude_randomly(face.pixels, rng)), math.exp(target), rng
            )
            for face, target in zip(faces, targets, strict=True)
        ]
        anneal_learning_rate(network, epoch / epoch_count)
        network.partial_fit(np.array(features), targets / _TARGET_SCALE)
        log(f"epoch {epoch + 1}: {network.loss_:.4f}")
    return AspectRatioEstimator(export_perceptron(network, _TARGET_SCALE))


def _occlude_randomly(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Draw a face mask with _MASK_PROBABILITY. A mask would otherwise be read as a wide face."""
    if rng.random() >= _MASK_PROBABILITY:
        return pixels
    offsets = rng.normal(0, _MASK_JITTER, (len(_MASK_OUTLINE), 2)) @ np.array([1, 1j])
    outline = _convert_to_pixels(np.array(_MASK_OUTLINE) + offsets)
    pixels, level = pixels.copy(), int(rng.integers(256))
    cv2.fillPoly(pixels, [outline], (level,))
    for row in rng.uniform(*_PLEAT_ROW_RANGE, rng.integers(_MAX_PLEAT_COUNT + 1)):
        pleat = _convert_to_pixels(np.array(_PLEAT_POINTS) + 1j * row)
        cv2.polylines(pixels, [pleat], False, (level * rng.uniform(0.6, 0.95),), lineType=cv2.LINE_AA)
    return pixels


def _convert_to_pixels(face_points: NDArray[np.complex128]) -> NDArray[np.int32]:
    """Return the (point_count, 2) canvas coordinates of `face_points`."""
    points = GROUND_TRUTH.center + GROUND_TRUTH.eye_axis * face_points
    return np.column_stack([points.real, points.imag]).round().astype(np.int32)


def _extract_scaled_features(
    aligner: Aligner, canvas: Pyramid, width_scale: float, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Roll `canvas` randomly, multiply its width by `width_scale`, and return the features of the realigned face."""
    width, height, center = CANVAS_GEOMETRY.width, CANVAS_GEOMETRY.height, GROUND_TRUTH.center
    rotation, scaled_width = cmath.rect(1, rng.normal(0, _ROLL_STD_RADIANS)), round(width * width_scale)
    rolled = canvas.warp_region(center - rotation * center, rotation, width, height)
    pyramid = Pyramid(np.asarray(cv2.resize(rolled, (scaled_width, height), interpolation=cv2.INTER_CUBIC)))
    eye_axis = GROUND_TRUTH.eye_axis * math.sqrt(width_scale) / rotation
    initial = SimilarityTransform(complex((scaled_width - 1) / 2, center.imag), eye_axis)
    return extract_features(pyramid, aligner.apply_regressors(pyramid, initial, ("middle", "fine", "fine")), "fine")
