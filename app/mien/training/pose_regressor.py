"""Training of the regressor in `engines.mslbp.pose_correction`, on landmarks that YuNet labels."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from mien.arrays import FloatArray
from mien.engines.mslbp.descriptor import REGION_HEIGHT, REGION_LEFT, REGION_TOP, REGION_WIDTH
from mien.engines.mslbp.pose_correction import HIDDEN_UNIT_COUNT, PoseCorrection, compute_pose_features
from mien.features.gradient_histograms import FEATURE_COUNT
from mien.imaging.crop import SIZE, Crop
from mien.inference.perceptron import Perceptron
from mien.training.adam import Adam
from mien.training.capture_conditions import Condition, build_warp_terms, simulate_capture
from mien.vision.detectors.yunet import YuNetDetector

_LANDMARK_COUNT = 5  # The eyes, the tip of the nose, and the corners of the mouth.
_LANDMARK_COLUMNS = slice(4, 14)  # Of a detection.
_MIRRORED_ORDER, _NOSE_INDEX = [1, 0, 2, 4, 3], 2
_LIGHT_CONDITIONS, _LIGHT_REPETITION_COUNT = (Condition.SIDE_LIGHT, Condition.HARSH_LIGHT), 3
_MAX_LANDMARK_OFFSET = 40  # In pixels from the median. A detection beyond it is of something else.
_INVERSION_ITERATION_COUNT = 4
_CORRECTION_STRENGTH = 0.75  # A full correction smears the far cheek, and adds the regressor's errors in harsh light.
_HUBER_PIXELS = 2  # The loss is linear in larger errors.
_BATCH_SIZE, _EPOCH_COUNT, _LEARNING_RATE, _WEIGHT_DECAY = 256, 12, 0.003, 0.003


def detect_landmarks(crops: Sequence[Crop], detector: YuNetDetector) -> FloatArray:
    """Return the (faces, 5, 2) landmarks as (column, row), or NaN. Averaging with the mirror image cancels bias."""

    def detect_central_face(crop: Crop, step: int) -> FloatArray:
        faces = detector.detect_faces(crop.gray_pixels[:, ::step].copy())[:, _LANDMARK_COLUMNS]
        landmarks = faces.reshape(-1, _LANDMARK_COUNT, 2)
        if not len(landmarks):
            return np.full((_LANDMARK_COUNT, 2), np.nan, np.float32)
        return np.asarray(landmarks[np.abs(landmarks - SIZE / 2).sum(axis=(1, 2)).argmin()])

    return np.array(
        [(detect_central_face(crop, 1) + _mirror_landmarks(detect_central_face(crop, -1))) / 2 for crop in crops]
    )


def train_pose_correction(
    crops: Sequence[Crop], landmarks: FloatArray, view_count: int, rng: np.random.Generator
) -> PoseCorrection:
    """Fit on `view_count` copies of each crop. `landmarks` is the result of `detect_landmarks`."""
    median = np.nanmedian(landmarks, axis=0)
    mean_shape = (median + _mirror_landmarks(median)) / 2
    faces = np.flatnonzero(np.abs(landmarks - mean_shape).max(axis=(1, 2)) < _MAX_LANDMARK_OFFSET)
    # Synthetic shadows are those of a frontal face. Without many of them, side light is mistaken for yaw.
    frontal_faces = faces[np.abs(landmarks - mean_shape)[faces, _NOSE_INDEX, 0].argsort()[: len(faces) // 2]]
    # MIXED also distorts the face, which would move its landmarks by an unknown amount.
    conditions = [
        None,
        None,
        *(each for each in Condition if each is not Condition.MIXED),
        *_LIGHT_CONDITIONS * _LIGHT_REPETITION_COUNT,
    ]
    features, offsets = [], []
    for condition in islice(cycle(conditions), view_count * len(faces)):
        face = int(rng.choice(frontal_faces if condition in _LIGHT_CONDITIONS else faces))
        pixels, points = crops[face].gray_pixels, landmarks[face]
        if rng.integers(2):
            pixels, points = pixels[:, ::-1].copy(), _mirror_landmarks(points)
        if condition:
            pixels, coefficients = simulate_capture(pixels, condition, rng)
            points = move_landmarks(points, coefficients)
        features.append(compute_pose_features(pixels))
        offsets.append((points - mean_shape).T.ravel())
    hidden_layer, output_layer = fit_perceptron(np.array(features), np.array(offsets, np.float32), rng)
    # The warp is the least-squares fit to the predicted offsets. That is linear, so the output layer absorbs it.
    offsets_to_coefficients = np.kron(np.eye(2), np.linalg.pinv(_get_warp_terms(mean_shape)).T)
    depth_map = build_warp_terms()[-1, REGION_TOP:, REGION_LEFT:][:REGION_HEIGHT, :REGION_WIDTH]
    regressor = Perceptron([hidden_layer, output_layer @ offsets_to_coefficients * _CORRECTION_STRENGTH])
    correction = PoseCorrection.from_arrays(PoseCorrection(regressor, depth_map).to_arrays())
    assert correction is not None
    return correction


def move_landmarks(landmarks: FloatArray, coefficients: FloatArray) -> FloatArray:
    """Return the positions of the (points, 2) `landmarks` after the warp with the (2, 4) `coefficients`."""
    moved = landmarks
    for _ in range(_INVERSION_ITERATION_COUNT):  # A warp maps its output to its source, so it is inverted.
        moved = landmarks - _get_warp_terms(moved) @ coefficients.T
    return moved


def fit_perceptron(inputs: FloatArray, targets: FloatArray, rng: np.random.Generator) -> list[FloatArray]:
    """Return the two layers of a ReLU network, each with its bias as the last row, that minimize the Huber loss."""
    shapes = (FEATURE_COUNT + 1, HIDDEN_UNIT_COUNT), (HIDDEN_UNIT_COUNT + 1, targets.shape[1])
    layers = [rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in shapes]
    hidden_layer, output_layer = layers
    step_count = _EPOCH_COUNT * len(inputs) // _BATCH_SIZE + 1
    optimizer = Adam(layers, [_LEARNING_RATE] * 2, step_count)
    for rows in rng.integers(len(inputs), size=(step_count, _BATCH_SIZE)):
        batch = inputs[rows]
        hidden = np.maximum(batch @ hidden_layer[:-1] + hidden_layer[-1], 0)
        errors = (hidden @ output_layer[:-1] + output_layer[-1] - targets[rows]).clip(
            -_HUBER_PIXELS, _HUBER_PIXELS
        ) / _BATCH_SIZE
        hidden_errors = errors @ output_layer[:-1].T * (hidden > 0)
        optimizer.apply_gradients(
            [
                np.vstack([batch.T @ hidden_errors, hidden_errors.sum(axis=0)]) + _WEIGHT_DECAY * hidden_layer,
                np.vstack([hidden.T @ errors, errors.sum(axis=0)]),
            ]
        )
    return layers


def _get_warp_terms(points: FloatArray) -> FloatArray:
    """Return the (points, 4) terms at the (points, 2) columns and rows."""
    columns, rows = np.rint(points).astype(np.int64).clip(0, SIZE - 1).T
    return np.asarray(build_warp_terms()[:, rows, columns].T)


def _mirror_landmarks(landmarks: FloatArray) -> FloatArray:
    return np.asarray(landmarks[_MIRRORED_ORDER] * (-1, 1) + (SIZE - 1, 0), np.float32)
