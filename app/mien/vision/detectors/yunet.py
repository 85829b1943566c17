"""The YuNet detector, with the results of cv2.FaceDetectorYN up to rounding."""

import cmath
import math
from pathlib import Path

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform
from mien.inference.model_download import ModelSource
from mien.inference.yunet_network import (
    BOX_CHANNEL,
    CLASS_CHANNEL,
    LANDMARK_CHANNEL,
    OBJECTNESS_CHANNEL,
    OUTPUT_SCALES,
    STRIDES,
    YuNetNetwork,
)
from mien.vision.detectors.base import FaceSquare, Proposal

SOURCE = ModelSource(
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "opencv/face_detection_yunet",
)
MIN_SCORE = 0.1
_MIN_LOGIT = -math.log(MIN_SCORE**-2 - 1)  # Below it, either logit alone puts the score below MIN_SCORE.
_NMS_IOU_THRESHOLD = 0.3
_NMS_TOP_K = 2000
_LANDMARK_COLUMN, _SCORE_COLUMN, _COLUMN_COUNT = 4, 14, 15  # Of a detection.
_BOX_SIZE_SUM = 5.1  # A box's width plus its height, in eye distances.
_EYE_LANDMARK_OFFSET = 0.05j  # The eye landmarks lie below the eye centers by this much, in face coordinates.
_PATCH_SIZE, _PATCH_EYE_DISTANCE = 128, 28  # Of the input of `locate_square`.


class YuNetDetector:
    name = "yunet"
    initial_size = 64
    min_eye_distance = 8.0
    rotation_degrees: tuple[int, ...] = ()

    def __init__(self, path: Path) -> None:
        self._network = YuNetNetwork(path)

    def propose_faces(self, pixels: NDArray[np.uint8], small_only: bool = False) -> list[Proposal]:
        rows = self.detect_faces(pixels).tolist()
        return [Proposal(_estimate_transform(*row[2:_SCORE_COLUMN]), row[_SCORE_COLUMN]) for row in rows]

    def detect_faces(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return (face_count, 15) for gray or RGB `pixels`: x, y, width, height, five (x, y) landmarks, score."""
        return _decode_outputs(self._network.compute_outputs(pixels))

    def locate_square(self, pyramid: Pyramid, transform: SimilarityTransform) -> FaceSquare:
        """Detect the face again, in color and at a fixed size. Unlike the eyes, the box follows a turned head."""
        estimate = FaceSquare.from_transform(transform)
        step = transform.eye_distance / _PATCH_EYE_DISTANCE * 1j ** round(transform.roll / 90)
        origin = estimate.center - step * (1 + 1j) * (_PATCH_SIZE - 1) / 2
        patch = pyramid.warp_region(origin, step, _PATCH_SIZE, _PATCH_SIZE)
        rows = self.detect_faces(patch)
        squares = (
            FaceSquare(origin + step * complex(x + width / 2, y + height / 2), abs(step) * math.sqrt(width * height))
            for x, y, width, height in rows[:, :_LANDMARK_COLUMN].tolist()
        )
        return next((each for each in squares if abs(each.center - estimate.center) < transform.eye_distance), estimate)


@njit(nogil=True, cache=True)
def _decode_outputs(outputs: tuple[NDArray[np.int16], ...]) -> NDArray[np.float32]:
    """Each cell of three feature maps has class and objectness logits, and a box and landmarks in units of stride."""
    detections, detection_count = np.empty((2 * outputs[0][:, :, 0].size, _COLUMN_COUNT), np.float32), 0
    for level, stride in enumerate(STRIDES):
        for y, x in np.ndindex(outputs[level].shape[:2]):
            if outputs[level][y, x, OBJECTNESS_CHANNEL] * OUTPUT_SCALES[OBJECTNESS_CHANNEL] < _MIN_LOGIT:
                continue
            cell = outputs[level][y, x] * OUTPUT_SCALES
            score = 1 / math.sqrt((1 + math.exp(-cell[CLASS_CHANNEL])) * (1 + math.exp(-cell[OBJECTNESS_CHANNEL])))
            if score >= MIN_SCORE:
                row, detection_count = detections[detection_count], detection_count + 1
                for axis, anchor in enumerate((x, y)):
                    row[2 + axis] = math.exp(cell[BOX_CHANNEL + 2 + axis]) * stride
                    row[axis] = (anchor + cell[BOX_CHANNEL + axis]) * stride - row[2 + axis] / 2
                    for index in range(axis, _SCORE_COLUMN - _LANDMARK_COLUMN, 2):
                        row[_LANDMARK_COLUMN + index] = (anchor + cell[LANDMARK_CHANNEL + index]) * stride
                row[_SCORE_COLUMN] = score
    return _suppress_non_maxima(detections[:detection_count])


@njit(nogil=True, cache=True)
def _suppress_non_maxima(detections: NDArray[np.float32]) -> NDArray[np.float32]:
    """Apply greedy non-maximum suppression. Overwrites the scores in `detections`."""
    selected, selected_count = np.empty_like(detections), 0
    for _ in range(min(len(detections), _NMS_TOP_K)):
        best = detections[detections[:, _SCORE_COLUMN].argmax()]
        for other in selected[:selected_count]:
            if _compute_iou(best, other) > _NMS_IOU_THRESHOLD:
                break
        else:
            for column in range(len(best)):
                selected[selected_count, column] = best[column]
            selected_count += 1
        best[_SCORE_COLUMN] = -1
    return selected[:selected_count]


@njit(nogil=True, cache=True, error_model="numpy")
def _compute_iou(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """As in OpenCV, the boxes are truncated to integers."""
    intersection = 1
    for axis in range(2):
        ends = int(first[axis]) + int(first[2 + axis]), int(second[axis]) + int(second[2 + axis])
        intersection *= max(0, min(ends) - max(int(first[axis]), int(second[axis])))
    return intersection / (int(first[2]) * int(first[3]) + int(second[2]) * int(second[3]) - intersection)


def _estimate_transform(box_width: float, box_height: float, *landmarks: float) -> SimilarityTransform:
    left_eye, right_eye, _, mouth_left, mouth_right = map(complex, landmarks[::2], landmarks[1::2], strict=True)
    # The landmarks give the angle, but the box gives the scale, because yaw foreshortens the eye distance.
    direction = right_eye - left_eye + (mouth_left + mouth_right - left_eye - right_eye) / 2j
    eye_axis = cmath.rect(max(1, (box_width + box_height) / _BOX_SIZE_SUM), cmath.phase(direction))
    return SimilarityTransform((left_eye + right_eye) / 2 - _EYE_LANDMARK_OFFSET * eye_axis, eye_axis)
