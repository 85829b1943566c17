"""Pseudo-labels for aligner training: each face is warped to a canonical position, from YuNet's landmarks."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.imaging.crop import CropGeometry
from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform

CANVAS_GEOMETRY = CropGeometry(160, 160, eye_distance=30.0, eye_row=68.0)
GROUND_TRUTH = SimilarityTransform(CANVAS_GEOMETRY.between_eyes, CANVAS_GEOMETRY.eye_distance)

# YuNet's mean landmarks for the eyes and the mouth corners of a frontal face, in face coordinates.
_MEAN_LANDMARKS = np.array([-0.508 + 0.054j, 0.508 + 0.054j, -0.43 + 1.053j, 0.43 + 1.053j])
_LANDMARK_X_COLUMNS = np.array([4, 6, 10, 12])  # Of the same landmarks in a detection. Each y follows its x.
_DETECTION_SIZE = 128
_MIN_DETECTION_SCORE = 0.5
_REFINEMENT_GEOMETRY = CropGeometry(96, 96, eye_distance=30.0, eye_row=35.0)


class TrainingFace(NamedTuple):
    pixels: NDArray[np.uint8]  # Grayscale in CANVAS_GEOMETRY, with the face at GROUND_TRUTH.
    is_only_face: bool  # If so, the rest of the canvas can supply negative examples.


def load_training_faces(directory: Path, yunet_path: Path) -> Iterator[TrainingFace]:
    """Yield the most central face of each image in the subdirectories of `directory`."""
    detector = cv2.FaceDetectorYN.create(str(yunet_path), "", (_DETECTION_SIZE, _DETECTION_SIZE), _MIN_DETECTION_SCORE)
    for path in sorted(directory.glob("*/*")):
        pixels = np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
        pyramid, step = Pyramid(pixels), max(pixels.shape) / _DETECTION_SIZE
        detections = _detect_faces(detector, pyramid.warp_region(0, step, _DETECTION_SIZE, _DETECTION_SIZE))
        if not detections:
            continue
        initial = SimilarityTransform(detections[0].center * step, detections[0].eye_axis * step)
        if transform := _refine_label(detector, pyramid, initial):
            yield TrainingFace(pyramid.warp_face(transform, CANVAS_GEOMETRY), len(detections) == 1)


def _refine_label(
    detector: cv2.FaceDetectorYN, pyramid: Pyramid, transform: SimilarityTransform
) -> SimilarityTransform | None:
    """Detect again in the aligned face and in its mirror image. Their mean cancels the detector's left-right bias."""
    geometry = _REFINEMENT_GEOMETRY
    patch = pyramid.warp_face(transform, geometry)
    original, mirrored = _detect_faces(detector, patch), _detect_faces(detector, np.ascontiguousarray(patch[:, ::-1]))
    if not original or not mirrored:
        return None
    mean = SimilarityTransform(
        (original[0].center + (geometry.width - 1) - mirrored[0].center.conjugate()) / 2,
        (original[0].eye_axis + mirrored[0].eye_axis.conjugate()) / 2,
    )
    expected = SimilarityTransform(geometry.between_eyes, geometry.eye_distance)
    return transform.apply_offset(*expected.compute_offset_to(mean))


def _detect_faces(detector: cv2.FaceDetectorYN, pixels: NDArray[np.uint8]) -> list[SimilarityTransform]:
    """Return the faces in (height, width) `pixels`, the most central first."""
    detector.setInputSize(pixels.shape[::-1])
    rows = detector.detect(cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR))[1]
    if rows is None:
        return []
    transforms = [_fit_transform(row[_LANDMARK_X_COLUMNS] + 1j * row[_LANDMARK_X_COLUMNS + 1]) for row in rows]
    return sorted(transforms, key=lambda transform: abs(transform.center - complex(*pixels.shape[::-1]) / 2))


def _fit_transform(landmarks: NDArray[np.complex128]) -> SimilarityTransform:
    """Return the least-squares similarity transform from _MEAN_LANDMARKS to (4,) `landmarks`."""
    eye_axis, center = np.linalg.lstsq(np.stack([_MEAN_LANDMARKS, np.ones(len(landmarks))], axis=1), landmarks)[0]
    return SimilarityTransform(complex(center), complex(eye_axis))
