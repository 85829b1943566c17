"""Synthetic eyewear, face masks and other occluders, drawn on an aligned grayscale crop."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.arrays import ByteArray
from mien.imaging.crop import EYE_DISTANCE, EYE_ROW, SIZE

# Lengths are in eye distances, from the midpoint of the eyes.
_LENS_HALF_WIDTH_RANGE, _LENS_HALF_HEIGHT_RANGE = (0.33, 0.47), (0.18, 0.38)
_LENS_CENTER_X_RANGE, _LENS_CENTER_Y_RANGE = (0.48, 0.56), (-0.1, 0.12)
_LENS_ROUNDNESS_RANGE = (0.3, 1.0)  # The exponent of a superellipse: 1 is an ellipse, and 0 a rectangle.
_LENS_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_TEMPLE_X = 1.2
_MAX_FRAME_PIXELS = 5
_DARK_FRAME_PROBABILITY, _MAX_DARK_LEVEL = 0.75, 50
_FRAME_OPACITY_RANGE, _DARK_LENS_OPACITY_RANGE = (0.7, 1.2), (0.75, 1.2)  # Clipped to 1.
_MASK_OUTLINE = np.array([(0, 0.3), (0.45, 0.45), (1.05, 0.5), (0.95, 1.3), (0.45, 1.9), (0, 2.0)])  # Its right half.
_MASK_VERTEX_STD = 0.08
_MAX_FOLD_COUNT, _FOLD_Y_RANGE, _FOLD_HALF_WIDTH, _FOLD_GAIN_RANGE = 4, (0.6, 1.6), 0.8, (0.7, 1.0)
_OCCLUDER_CENTER_RANGE, _OCCLUDER_RADIUS_RANGE = ((-1.2, -1.2), (1.2, 1.8)), (0.25, 0.8)
_FRACTION_BITS = 4  # Of the coordinates that OpenCV draws at.


def draw_eyeglasses(pixels: ByteArray, rng: np.random.Generator, *, has_dark_lenses: bool = False) -> ByteArray:
    """Draw a frame of random shape, thickness and gray level."""
    half_size = np.array([rng.uniform(*_LENS_HALF_WIDTH_RANGE), rng.uniform(*_LENS_HALF_HEIGHT_RANGE)])
    center = np.array([rng.uniform(*_LENS_CENTER_X_RANGE), rng.uniform(*_LENS_CENTER_Y_RANGE)])
    circle = np.stack([np.cos(_LENS_ANGLES), np.sin(_LENS_ANGLES)], axis=1)
    lens = center + half_size * np.sign(circle) * np.abs(circle) ** rng.uniform(*_LENS_ROUNDNESS_RANGE)
    hinge_y = center[1] - half_size[1] * rng.uniform(0, 0.7)
    bridge = np.array([(0, hinge_y), (center[0] - half_size[0], hinge_y)])
    temple = np.array([(center[0] + half_size[0], hinge_y), (_TEMPLE_X, hinge_y)])
    lenses, bars = (
        [_convert_to_fixed_point(shape * (side, 1)) for shape in shapes for side in (-1, 1)]
        for shapes in ([lens], [bridge, temple])
    )
    if has_dark_lenses:
        tinted = cv2.fillPoly(pixels.copy(), lenses, rng.uniform(0, _MAX_DARK_LEVEL), cv2.LINE_AA, _FRACTION_BITS)
        pixels = _blend_images(pixels, np.asarray(tinted), rng.uniform(*_DARK_LENS_OPACITY_RANGE))
    level = rng.uniform(0, _MAX_DARK_LEVEL if rng.random() < _DARK_FRAME_PROBABILITY else 255)
    thickness = int(rng.integers(1, _MAX_FRAME_PIXELS))
    framed = cv2.polylines(pixels.copy(), lenses + bars, True, level, thickness, cv2.LINE_AA, _FRACTION_BITS)
    return _blend_images(pixels, np.asarray(framed), rng.uniform(*_FRAME_OPACITY_RANGE))


def draw_face_mask(pixels: ByteArray, rng: np.random.Generator) -> ByteArray:
    """Cover the nose and the mouth with a polygon of one gray level, with darker folds."""
    half = _MASK_OUTLINE + rng.normal(0, _MASK_VERTEX_STD, _MASK_OUTLINE.shape) + (0, rng.normal(0, _MASK_VERTEX_STD))
    outline, level = _convert_to_fixed_point(np.concatenate([half, half[::-1] * (-1, 1)])), rng.uniform(0, 255)
    masked = cv2.fillPoly(pixels.copy(), [outline], level, cv2.LINE_AA, _FRACTION_BITS)
    for y in rng.uniform(*_FOLD_Y_RANGE, rng.integers(_MAX_FOLD_COUNT + 1)):
        fold = np.array([(-_FOLD_HALF_WIDTH, y), (0, y + rng.normal(0, _MASK_VERTEX_STD)), (_FOLD_HALF_WIDTH, y)])
        fold_level = level * rng.uniform(*_FOLD_GAIN_RANGE)
        cv2.polylines(masked, [_convert_to_fixed_point(fold)], False, fold_level, 1, cv2.LINE_AA, _FRACTION_BITS)
    return np.asarray(masked)


def draw_occluder(pixels: ByteArray, rng: np.random.Generator) -> ByteArray:
    """Fill an ellipse with pixels from elsewhere in the crop, as a hand, hair or a hat would cover the face."""
    circle = np.stack([np.cos(_LENS_ANGLES), np.sin(_LENS_ANGLES)], axis=1)
    outline = rng.uniform(*_OCCLUDER_CENTER_RANGE) + circle * rng.uniform(*_OCCLUDER_RADIUS_RANGE, 2)
    is_covered = cv2.fillPoly(np.zeros_like(pixels), [_convert_to_fixed_point(outline)], 1, shift=_FRACTION_BITS)
    return np.where(is_covered, np.roll(pixels.T, rng.integers(SIZE, size=2), (0, 1)), pixels)


def _convert_to_fixed_point(points: NDArray[np.float64]) -> NDArray[np.int32]:
    return np.rint((points * EYE_DISTANCE + ((SIZE - 1) / 2, EYE_ROW)) * 2**_FRACTION_BITS).astype(np.int32)


def _blend_images(background: ByteArray, foreground: ByteArray, opacity: float) -> ByteArray:
    opacity = min(opacity, 1)
    return np.asarray(cv2.addWeighted(background, 1 - opacity, foreground, opacity, 0))
