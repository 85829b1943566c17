"""Data augmentation: synthetic mated samples for people who have few enrolled faces."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.arrays import ByteArray
from mien.imaging.crop import EYE_DISTANCE, EYE_ROW, SIZE, STORED_CROP_GEOMETRY, Crop
from mien.learning.relighting import build_depth_map, render_shading

_FACE_CENTER = ((SIZE - 1) / 2, EYE_ROW + EYE_DISTANCE / 2)
_ROWS, _COLUMNS = np.indices((SIZE, SIZE), np.float32)
# Slicing precomputed noise is faster than sampling it for each crop.
_GAUSSIAN_NOISE = np.random.default_rng(0).standard_normal((2 * SIZE, 2 * SIZE), np.float32)

_RELIGHTING_PROBABILITY, _BLUR_PROBABILITY, _NOISE_PROBABILITY, _TRUNCATION_PROBABILITY = 0.6, 0.3, 0.7, 0.25
_ROLL_STD_DEGREES = 1.5
_LOG_SCALE_STD = 0.02
_TRANSLATION_STD = 0.02 * EYE_DISTANCE
_POSE_STD_RADIANS = 0.12  # Of yaw and pitch.
_SHADING_POSE_STD_RADIANS = 0.15  # Warping the shading imitates the differences in shape between faces.
_BLUR_SIGMA_RANGE = (0.6, 2)
_AZIMUTH_STEP_DEGREES, _ZENITH_STEP_DEGREES = 20, 15  # Light directions are discrete, so that shadings are cached.
_AZIMUTH_STEP_COUNT, _ZENITH_STEP_COUNT = 18, 8
_LOG10_AMBIENT_RANGE = (-1.7, -0.3)
_EXPOSURE_RANGE = (0.6, 1.4)
_LOG10_NOISE_STD_RANGE = (-0.5, 0.6)
# The half-width, and the extents above and below the eyes, in eye distances.
_MIN_TRUNCATED_EXTENTS, _MAX_TRUNCATED_EXTENTS = (0.85, 0.5, 1.4), (1.2, 1.0, 1.9)


def generate_jittered_crops(crop: Crop, count: int, rng: np.random.Generator) -> list[Crop]:
    """Return `count` copies with alignment jitter and an illumination gradient. Even indexes are mirrored."""
    jittered_crops = []
    for index in range(count):
        source = Crop(np.asarray(cv2.flip(crop.pixels, 1)), -crop.roll) if index % 2 == 0 else crop
        jittered_crops.append(
            Crop(_apply_illumination_gradient(_warp_randomly(source.pixels, rng, pose_std_radians=0), rng), source.roll)
        )
    return jittered_crops


def augment_crop(crop: Crop, rng: np.random.Generator) -> Crop:
    """Return a grayscale copy with random pose jitter, and at random relighting, blur, noise and truncation."""
    pixels = crop.extract_gray(STORED_CROP_GEOMETRY)
    if rng.random() < _RELIGHTING_PROBABILITY:
        pixels = relight_randomly(pixels, rng)
    pixels = _warp_randomly(pixels, rng, pose_std_radians=_POSE_STD_RADIANS)
    if rng.random() < _BLUR_PROBABILITY:
        pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), rng.uniform(*_BLUR_SIGMA_RANGE)))
    if rng.random() < _NOISE_PROBABILITY:
        pixels = add_noise(pixels, 10 ** rng.uniform(*_LOG10_NOISE_STD_RANGE), rng)
    if rng.random() < _TRUNCATION_PROBABILITY:
        pixels = truncate_borders(pixels, rng)
    return Crop(pixels, crop.roll)


def _warp_randomly(pixels: ByteArray, rng: np.random.Generator, pose_std_radians: float) -> ByteArray:
    """Apply a random similarity transform, and a small yaw and pitch as a displacement proportional to depth."""
    roll_degrees, scale = rng.normal(0, _ROLL_STD_DEGREES), np.exp(rng.normal(0, _LOG_SCALE_STD))
    matrix = np.asarray(cv2.getRotationMatrix2D(_FACE_CENTER, roll_degrees, scale), float)
    matrix[:, 2] += rng.normal(0, _TRANSLATION_STD, 2)
    x, y = (
        x_factor * _COLUMNS + y_factor * _ROWS + (shift + rng.normal(0, pose_std_radians) * build_depth_map())
        for x_factor, y_factor, shift in matrix.tolist()
    )
    return np.asarray(cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def _apply_illumination_gradient(pixels: ByteArray, rng: np.random.Generator) -> ByteArray:
    gain = np.exp(np.linspace(-1, 1, SIZE, dtype=np.float32) * rng.normal(0, 1))
    return round_to_bytes(pixels * (gain if pixels.ndim == 2 else gain[:, None]))


def relight_randomly(pixels: ByteArray, rng: np.random.Generator) -> ByteArray:
    shading_map = render_shading(
        azimuth_degrees=_AZIMUTH_STEP_DEGREES * int(rng.integers(_AZIMUTH_STEP_COUNT)),
        zenith_degrees=_ZENITH_STEP_DEGREES * int(rng.integers(1, _ZENITH_STEP_COUNT)),
    )
    irradiance = (
        _warp_randomly(round_to_bytes(255 * shading_map), rng, pose_std_radians=_SHADING_POSE_STD_RADIANS).astype(
            np.float32
        )
        / 255
    )
    ambient = 10 ** rng.uniform(*_LOG10_AMBIENT_RANGE)
    return round_to_bytes(pixels * (irradiance + ambient) * rng.uniform(*_EXPOSURE_RANGE))


def add_noise(pixels: ByteArray, std: float, rng: np.random.Generator) -> ByteArray:
    """Add Gaussian noise of `std` gray levels to `pixels`, which are at most SIZE along each side."""
    (top, left), (height, width) = rng.integers(SIZE, size=2), pixels.shape
    return round_to_bytes(pixels + _GAUSSIAN_NOISE[top : top + height, left : left + width] * std)


def truncate_borders(pixels: ByteArray, rng: np.random.Generator) -> ByteArray:
    """Imitate a tightly cropped image: keep the brows to the chin, and replicate the border."""
    half_width, above, below = rng.uniform(_MIN_TRUNCATED_EXTENTS, _MAX_TRUNCATED_EXTENTS) * EYE_DISTANCE
    left, top, bottom = round(SIZE / 2 - half_width), round(EYE_ROW - above), round(SIZE - EYE_ROW - below)
    interior = pixels[top:-bottom, left:-left]
    return np.asarray(cv2.copyMakeBorder(interior, top, bottom, left, left, cv2.BORDER_REPLICATE))


def round_to_bytes(intensities: NDArray[np.floating] | ByteArray) -> ByteArray:
    return np.clip(intensities + 0.5, 0, 255).astype(np.uint8)
