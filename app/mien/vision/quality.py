"""Face image quality assessment. docs/photos.md gives the error rates behind each threshold."""

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from mien.arrays import make_read_only
from mien.imaging.crop import Crop, CropGeometry
from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform
from mien.vision.condition import CaptureCondition, assess_condition, compute_flat_fraction

_INNER_FACE_GEOMETRY = CropGeometry(52, 56, eye_distance=30.0, eye_row=13.0)
_NOISE_RADIUS, _FINE_RADIUS, _COARSE_RADIUS = 1, 2, 6  # Pixel offsets of the second differences.
_MIN_PIXELATED_FRACTION = 0.5  # Of the detail size. With less of it due to enlargement, the defect is blur.
_MAX_FLAT_FRACTION = 0.55  # Beyond it, every engine matches strangers who are compressed alike.
_DARK_BRIGHTNESS = 50  # Below it, lack of light is the likelier cause of a flat face.

REJECTION_MESSAGES = {
    "not_a_face": "The image does not look like a face. Send a clear, upright, frontal one.",
    "too_small": "The face is too small, or was enlarged. Send one with more pixels between the eyes.",
    "too_dark": "The face is too dark. Send a photo with more light on it.",
    "blurred": "The face is blurred. Send a sharper photo.",
    "occluded": "A mask or dark lenses hide the face. Send a photo without them.",
}


class QualityLimits(NamedTuple):
    min_eye_distance: float
    min_brightness: float
    min_sharpness: float
    max_detail_size: float
    max_blockiness: float
    max_occlusion: float  # The probability of a mask, or of dark lenses.


STRICT_LIMITS = QualityLimits(12, 15, 0.23, 0.075, math.inf, 0.6)
_DEEP_ENROLLMENT_LIMITS = QualityLimits(10, 15, 0.15, 0.12, 0.029, 0.6)
_DEEP_PROBE_LIMITS = QualityLimits(8, 8, 0, 0.22, math.inf, math.inf)


def select_quality_limits(*, has_deep_features: bool, is_enrollment: bool) -> QualityLimits:
    """A network can use worse probes than LBP can. An enrolled face takes part in every search, so it must be good."""
    if not has_deep_features:
        return STRICT_LIMITS
    return _DEEP_ENROLLMENT_LIMITS if is_enrollment else _DEEP_PROBE_LIMITS


class FaceQuality(NamedTuple):
    eye_distance: float  # In pixels of the original image.
    brightness: float  # The mean gray level of the inner face.
    sharpness: float
    flat_fraction: float
    condition: CaptureCondition

    @property
    def blockiness(self) -> float:
        """High if coarse detail has sharp edges, as in an enlargement without interpolation."""
        return self.sharpness * self.condition.detail_size

    def find_defect(self, limits: QualityLimits) -> str | None:
        """Return the reason code of the first limit that the face fails."""
        condition = self.condition
        if self.eye_distance < limits.min_eye_distance:
            return "too_small"
        if self.brightness < limits.min_brightness:
            return "too_dark"
        if self.flat_fraction > _MAX_FLAT_FRACTION:
            return "too_dark" if self.brightness < _DARK_BRIGHTNESS else "blurred"
        if max(condition.mask, condition.dark_lenses) > limits.max_occlusion:
            return "occluded"
        if self.sharpness < limits.min_sharpness:
            return "blurred"
        if condition.detail_size > limits.max_detail_size:
            return "too_small" if condition.pixel_size > _MIN_PIXELATED_FRACTION * condition.detail_size else "blurred"
        return "too_small" if self.blockiness > limits.max_blockiness else None


def measure_quality(gray_pyramid: Pyramid, transform: SimilarityTransform, crop: Crop) -> FaceQuality:
    """`crop` is the face at `transform`."""
    patch = gray_pyramid.warp_face(transform, _INNER_FACE_GEOMETRY)
    brightness, sharpness = compute_brightness(patch), compute_sharpness(patch)
    flat_fraction = compute_flat_fraction(make_read_only(crop.inner_face))
    return FaceQuality(transform.eye_distance, brightness, sharpness, flat_fraction, assess_condition(crop))


@numba.njit(cache=True)
def compute_brightness(patch: NDArray[np.uint8]) -> float:
    return int(patch.sum()) / patch.size


@numba.njit(cache=True)
def compute_sharpness(patch: NDArray[np.uint8]) -> float:
    """Return the RMS ratio of fine to coarse second differences in a (height, width) patch.

    The result is the minimum over both axes and both diagonals, so that it also detects motion blur.
    """
    ratios = []
    for dx, dy in ((1, 0), (0, 1), (1, 1), (1, -1)):
        # Sensor noise adds the same energy at every radius, and in a blurred face it dominates the smallest.
        noise_energy, fine_energy, coarse_energy = [
            compute_second_difference_energy(patch, dx * radius, dy * radius)
            for radius in (_NOISE_RADIUS, _FINE_RADIUS, _COARSE_RADIUS)
        ]
        ratios.append(max(fine_energy - noise_energy, 0) / max(coarse_energy - noise_energy, 1))
    return math.sqrt(min(ratios))


@numba.njit(cache=True)
def compute_second_difference_energy(patch: NDArray[np.uint8], dx: int, dy: int) -> int:
    """Return the sum of squared second differences at offset (dx, dy), excluding a border of _COARSE_RADIUS."""
    total = np.int64(0)
    width = patch.shape[1] - 2 * _COARSE_RADIUS
    for y in range(_COARSE_RADIUS, patch.shape[0] - _COARSE_RADIUS):
        row = patch[y, _COARSE_RADIUS:]
        previous_row, next_row = patch[y - dy, _COARSE_RADIUS - dx :], patch[y + dy, _COARSE_RADIUS + dx :]
        for x in range(width):
            total += (2 * np.int64(row[x]) - np.int64(previous_row[x]) - np.int64(next_row[x])) ** 2
    return int(total)
