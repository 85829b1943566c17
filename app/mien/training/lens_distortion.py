"""Training of the network in `vision.lens_distortion`. Requires scikit-learn, from the `train` dependency group."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from sklearn.neural_network import MLPRegressor  # type: ignore  # Untyped, and optional.

from mien.arrays import ByteArray
from mien.imaging.crop import EYE_DISTANCE, SIZE, Crop
from mien.inference.perceptron import Perceptron
from mien.training.crops import realign_crop
from mien.training.perceptrons import anneal_learning_rate, export_perceptron
from mien.training.synthetic_conditions import sample_condition
from mien.vision.alignment import Aligner
from mien.vision.lens_distortion import CROP_TRANSFORM, LensDistortion, extract_crop_features

_MIN_DISTORTION, _MAX_DISTORTION = LensDistortion(-0.1, -0.3), LensDistortion(0.4, 0.3)
_UNDISTORTED_FRACTION = 0.45  # For each coefficient.
_DEGRADED_FRACTION = 0.4  # So that a mask, a shadow or noise is not read as distortion.
_MEAN_CENTER, _CENTER_STD = 0.4j, 0.35  # Of the optical axis, in face coordinates.
_MAX_RADIUS = 1.8  # In eye distances. Beyond it, the mappings would fold the image over.
_TARGET_SCALE = 0.12  # Gives the targets about unit variance.
_HIDDEN_LAYER_SIZES = (64, 32)
_BATCH_SIZE, _L2_PENALTY = 128, 0.1


def train_lens_distortion_network(crops: Sequence[Crop], epoch_count: int, log: Callable[[str], None]) -> Perceptron:
    """Learn the coefficients of a random distortion of each crop. `log` receives each epoch's loss."""
    rng, aligner = np.random.default_rng(0), Aligner.load()
    network = MLPRegressor(
        hidden_layer_sizes=_HIDDEN_LAYER_SIZES, batch_size=_BATCH_SIZE, alpha=_L2_PENALTY, random_state=0
    )
    for epoch in range(epoch_count):
        targets = rng.uniform(_MIN_DISTORTION, _MAX_DISTORTION, (len(crops), len(LensDistortion._fields)))
        targets *= rng.random(targets.shape) > _UNDISTORTED_FRACTION
        features = []
        for crop, coefficients in zip(crops, targets.tolist(), strict=True):
            center = _MEAN_CENTER + complex(*rng.normal(0, _CENTER_STD, 2))
            mirrored = crop.gray_pixels[:, :: rng.choice((-1, 1))]
            pixels = realign_crop(aligner, distort_crop(mirrored, LensDistortion(*coefficients), center))
            if rng.random() < _DEGRADED_FRACTION:
                pixels = sample_condition(rng).degrade_face(pixels, rng)
            features.append(extract_crop_features(Crop(pixels)))
        anneal_learning_rate(network, epoch / epoch_count)
        network.partial_fit(np.array(features), (targets / _TARGET_SCALE).astype(np.float32))
        log(f"epoch {epoch + 1}: {network.loss_:.4f}")
    return export_perceptron(network, _TARGET_SCALE)


def distort_crop(pixels: ByteArray, distortion: LensDistortion, center: complex) -> ByteArray:
    """Apply `distortion` about `center`, in face coordinates, and move the eyes back to their positions."""

    def map_to_scene(points: NDArray[Any]) -> NDArray[Any]:
        offsets = points - center
        radial_scale = 1 + distortion.radial * np.minimum(np.abs(offsets), _MAX_RADIUS) ** 2
        return offsets * radial_scale / (1 + distortion.keystone * offsets.imag.clip(-_MAX_RADIUS, _MAX_RADIUS))

    rows, columns = np.indices((SIZE, SIZE), np.float32)
    left_eye, right_eye = map_to_scene(np.array([-0.5, 0.5])).tolist()
    scene_points = map_to_scene((columns + 1j * rows - CROP_TRANSFORM.center) / EYE_DISTANCE)
    source = (scene_points - (left_eye + right_eye) / 2) / (right_eye - left_eye) * EYE_DISTANCE + CROP_TRANSFORM.center
    coordinates = np.dstack([source.real, source.imag]).astype(np.float32)
    return np.asarray(cv2.remap(pixels, coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
