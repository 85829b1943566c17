"""The starter's data augmentation: a crop as it would be captured in one of several conditions."""

from collections.abc import Callable
from enum import Enum, auto
from functools import cache

import cv2
import numpy as np

from mien.arrays import ByteArray, FloatArray
from mien.imaging.crop import EYE_DISTANCE, EYE_ROW, SIZE
from mien.learning.augmentation import add_noise, relight_randomly, round_to_bytes, truncate_borders
from mien.learning.relighting import build_depth_map
from mien.training.occlusions import draw_eyeglasses, draw_face_mask, draw_occluder
from mien.training.synthetic_conditions import (
    SyntheticCondition,
    sample_accessories,
    sample_condition,
    sample_facial_hair,
)


class Condition(Enum):
    POSE = auto()
    ASPECT_RATIO = auto()
    SIDE_LIGHT = auto()
    HARSH_LIGHT = auto()
    EYEGLASSES = auto()
    WEBCAM = auto()
    LOW_RESOLUTION = auto()
    SUNGLASSES = auto()
    FACE_MASK = auto()
    OCCLUDER = auto()
    ACCESSORIES = auto()
    FACIAL_HAIR = auto()
    MIXED = auto()  # Any combination of the degradations in `synthetic_conditions`.


_DEGRADATION_SAMPLERS: dict[Condition, Callable[[np.random.Generator], SyntheticCondition]] = {
    Condition.ACCESSORIES: sample_accessories,
    Condition.FACIAL_HAIR: sample_facial_hair,
    Condition.MIXED: sample_condition,
}
# Rows are the column and the row displacement, in pixels. Columns are the terms (1, x, y, depth).
_WARP_STDS = np.array([[1.0, 0.8, 1.0, 7.0], [1.0, 1.0, 1.0, 6.0]])
_POSE_STD_GAIN = 1.7
_MAX_ASPECT_RATIO = 1.4
_FACE_CENTER_Y = 0.5  # In eye distances. The aligner keeps this row in place when the aspect ratio is wrong.
_DEPTH_SMOOTHING_PIXELS, _MIN_DEPTH = 3, -0.45  # The sides of the head are clipped, or a large yaw would fold them.
_SECONDARY_PROBABILITY = 0.12  # Of eyeglasses, relighting and truncation, in a condition that is about something else.
_TRUNCATION_PROBABILITY = 0.6  # In harsh light.
_BACKGROUND_PROBABILITY = 0.4  # After relighting.
_HEAD_CENTER_STD, _HEAD_HALF_WIDTH_RANGE, _HEAD_HALF_HEIGHT = 0.06, (0.9, 1.2), 2.2  # In eye distances.
_HARSH_GAMMA_RANGE, _HARSH_LOG10_GAIN_RANGE = (1.0, 1.5), (-0.4, 0.45)
_LOG10_NOISE_STD_RANGE, _HARSH_NOISE_STD_RANGE = (-0.5, 0.5), (0.3, 1.5)
_GRADIENT_STD, _WEBCAM_EXPOSURE_RANGE = 0.5, (0.4, 1.1)
# The scale of the sensor relative to the crop, the blur in sensor pixels, and the noise in gray levels.
_WEBCAM_RANGES = ((0.55, 0.3, 2), (1.0, 1.2, 9))
_LOW_RESOLUTION_RANGES = ((0.17, 0.3, 0), (0.5, 1.0, 4))
_JPEG_QUALITY_RANGE = (40, 95)
_PIXELATION_PROBABILITY, _DEFOCUS_PROBABILITY, _DEFOCUS_NOISE_STD_RANGE = 0.25, 0.4, (3, 14)


@cache
def build_warp_terms() -> FloatArray:
    """Return the (4, SIZE, SIZE) terms (1, x, y, depth) of each pixel, in eye distances from the eyes' midpoint."""
    rows, columns = np.indices((SIZE, SIZE))
    depth = cv2.GaussianBlur(np.maximum(build_depth_map() / EYE_DISTANCE, _MIN_DEPTH), (0, 0), _DEPTH_SMOOTHING_PIXELS)
    x, y = (columns - (SIZE - 1) / 2) / EYE_DISTANCE, (rows - EYE_ROW) / EYE_DISTANCE
    return np.array([np.ones_like(x), x, y, depth], np.float32)


def simulate_capture(pixels: ByteArray, condition: Condition, rng: np.random.Generator) -> tuple[ByteArray, FloatArray]:
    """Return the (SIZE, SIZE) `pixels` in `condition`, and the (2, 4) coefficients of the warp that moved them."""
    if sample_degradation := _DEGRADATION_SAMPLERS.get(condition):
        pixels = sample_degradation(rng).degrade_face(pixels, rng)
    pixels = _apply_lighting(_apply_occlusion(pixels, condition, rng), condition, rng)
    coefficients = _sample_warp(condition, rng)
    terms = build_warp_terms()
    identity = np.array([[(SIZE - 1) / 2, EYE_DISTANCE, 0, 0], [EYE_ROW, 0, EYE_DISTANCE, 0]], np.float32)
    columns, rows = ((identity + coefficients) @ terms.reshape(len(terms), -1)).reshape(2, SIZE, SIZE)
    pixels = np.asarray(cv2.remap(pixels, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE))
    pixels = _apply_sensor(pixels, condition, rng)
    if rng.random() < (_TRUNCATION_PROBABILITY if condition is Condition.HARSH_LIGHT else _SECONDARY_PROBABILITY):
        pixels = truncate_borders(pixels, rng)
    return pixels, coefficients


def _apply_occlusion(pixels: ByteArray, condition: Condition, rng: np.random.Generator) -> ByteArray:
    if condition is Condition.FACE_MASK:
        pixels = draw_face_mask(pixels, rng)
    if condition in (Condition.EYEGLASSES, Condition.SUNGLASSES) or rng.random() < _SECONDARY_PROBABILITY / 2:
        pixels = draw_eyeglasses(pixels, rng, has_dark_lenses=condition is Condition.SUNGLASSES)
    return draw_occluder(pixels, rng) if condition is Condition.OCCLUDER else pixels


def _apply_lighting(pixels: ByteArray, condition: Condition, rng: np.random.Generator) -> ByteArray:
    if condition in (Condition.SIDE_LIGHT, Condition.HARSH_LIGHT) or rng.random() < _SECONDARY_PROBABILITY:
        pixels = relight_randomly(pixels, rng)
        if rng.random() < _BACKGROUND_PROBABILITY:
            pixels = _replace_background(pixels, rng)
    if condition is Condition.HARSH_LIGHT:  # A linear sensor: shadows keep few gray levels, and highlights saturate.
        gamma, gain = rng.uniform(*_HARSH_GAMMA_RANGE), 10 ** rng.uniform(*_HARSH_LOG10_GAIN_RANGE)
        return round_to_bytes(128 * gain * (np.arange(256) / 128) ** gamma)[pixels]
    if condition is Condition.WEBCAM:
        gains = np.exp(build_warp_terms()[1, 0].clip(-1, 1) * rng.normal(0, _GRADIENT_STD / 2))
        return round_to_bytes(pixels * gains * rng.uniform(*_WEBCAM_EXPOSURE_RANGE))
    return pixels


def _replace_background(pixels: ByteArray, rng: np.random.Generator) -> ByteArray:
    """Fill the background on each side with one gray level: a wall can be lit where the face is in shadow."""
    _, x, y, _ = build_warp_terms()
    center_x, half_width = rng.normal(0, _HEAD_CENTER_STD), rng.uniform(*_HEAD_HALF_WIDTH_RANGE)
    is_background = ((x[0] - center_x) / half_width) ** 2 + (y[:, :1] / _HEAD_HALF_HEIGHT) ** 2 > 1
    left_level, right_level = round_to_bytes(255 * rng.random(2) ** 3)  # Mostly dark.
    return np.where(is_background, np.where(x[0] < 0, left_level, right_level), pixels)


def _sample_warp(condition: Condition, rng: np.random.Generator) -> FloatArray:
    coefficients = rng.normal(0, _WARP_STDS) * (_POSE_STD_GAIN if condition is Condition.POSE else 1)
    if condition is Condition.ASPECT_RATIO:
        stretch = _MAX_ASPECT_RATIO ** (rng.uniform(-1, 1) / 2)
        coefficients[0, 1] += EYE_DISTANCE * (stretch - 1)
        coefficients[1, [0, 2]] += EYE_DISTANCE * (1 / stretch - 1) * np.array([-_FACE_CENTER_Y, 1])
    return coefficients.astype(np.float32)


def _apply_sensor(pixels: ByteArray, condition: Condition, rng: np.random.Generator) -> ByteArray:
    if condition is Condition.HARSH_LIGHT:
        return add_noise(pixels, rng.uniform(*_HARSH_NOISE_STD_RANGE), rng)
    if condition not in (Condition.WEBCAM, Condition.LOW_RESOLUTION):
        return add_noise(pixels, 10 ** rng.uniform(*_LOG10_NOISE_STD_RANGE), rng)
    is_webcam = condition is Condition.WEBCAM
    scale, blur_sigma, noise_std = rng.uniform(*(_WEBCAM_RANGES if is_webcam else _LOW_RESOLUTION_RANGES)).tolist()
    sensor = cv2.resize(pixels, (round(SIZE * scale),) * 2, interpolation=cv2.INTER_AREA)
    sensor = add_noise(np.asarray(cv2.GaussianBlur(sensor, (0, 0), blur_sigma)), noise_std, rng)
    jpeg = cv2.imencode(".jpg", sensor, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*_JPEG_QUALITY_RANGE))])[1]
    is_pixelated = not is_webcam and rng.random() < _PIXELATION_PROBABILITY
    interpolation = cv2.INTER_NEAREST_EXACT if is_pixelated else cv2.INTER_LINEAR
    decoded = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
    pixels = np.asarray(cv2.resize(decoded, (SIZE, SIZE), interpolation=interpolation))
    if not is_webcam and rng.random() < _DEFOCUS_PROBABILITY:  # The detail is lost before a noisy sensor.
        return add_noise(pixels, rng.uniform(*_DEFOCUS_NOISE_STD_RANGE), rng)
    return pixels
