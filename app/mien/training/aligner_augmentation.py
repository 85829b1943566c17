"""Data augmentation and synthetic negative images for aligner training. Every image is in CANVAS_GEOMETRY."""

import math
import string
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.imaging.pyramid import Pyramid
from mien.training.aligner_labels import CANVAS_GEOMETRY, GROUND_TRUTH

_SHADING_MAP_COUNT = 300
_MIRROR_PROBABILITY = 0.5
_RELIGHTING_PROBABILITY = 0.45
_BLUR_PROBABILITY = 0.2
_NOISE_PROBABILITY = 0.3
_TIGHT_CROP_PROBABILITY = 0.45
# Each is conditional on the earlier ones not being drawn.
_BINARY_PROBABILITY, _TEXT_PROBABILITY, _ELLIPSES_PROBABILITY = 0.2, 0.3, 0.5
_FONTS = [cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX]
_WIDTH, _HEIGHT = CANVAS_GEOMETRY.width, CANVAS_GEOMETRY.height


class FaceAugmenter:
    """Applies random mirroring, relighting, blur, exposure, noise and tight cropping."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._shading_maps = [_render_shading(_generate_depth_map(rng), rng) for _ in range(_SHADING_MAP_COUNT)]

    def augment_face(self, face: NDArray[np.uint8]) -> Pyramid:
        rng = self._rng
        pixels = (face[:, ::-1] if rng.random() < _MIRROR_PROBABILITY else face).astype(np.float32)
        if rng.random() < _RELIGHTING_PROBABILITY:
            pixels *= self._shading_maps[int(rng.integers(len(self._shading_maps)))]
        if rng.random() < _BLUR_PROBABILITY:
            pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigmaX=rng.uniform(0.5, 2)))
        exposure_gain = math.exp(rng.normal(-0.1, 0.3))
        pixels *= exposure_gain
        if rng.random() < _NOISE_PROBABILITY:
            pixels += (rng.random(pixels.shape, np.float32) - 0.5) * rng.uniform(2, 12)
        augmented = pixels.clip(0, 255).astype(np.uint8)
        return Pyramid(_simulate_tight_crop(augmented, rng) if rng.random() < _TIGHT_CROP_PROBABILITY else augmented)


def generate_negative_image(rng: np.random.Generator) -> NDArray[np.uint8]:
    """Return smooth noise, binarized noise, text or ellipses, all of which are rare in the training images."""
    noise_shape = rng.integers(2, rng.choice([40, 160]), 2)
    pixels = cv2.resize(rng.random(noise_shape, np.float32), (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC)
    if rng.random() < _BINARY_PROBABILITY:
        pixels = pixels.round()
    elif rng.random() < _TEXT_PROBABILITY:
        pixels, font_scale = pixels * 0.1 + 0.8, rng.uniform(0.25, 0.9)
        line_height = round(font_scale * rng.uniform(26, 45))
        for row in range(0, _HEIGHT + 20, line_height):
            text = "".join(rng.choice(list(string.ascii_lowercase + "    .,AT"), 50))
            _draw_text(pixels, text, row, int(rng.choice(_FONTS)), font_scale, intensity=rng.uniform(0, 0.4))
        pixels = cv2.GaussianBlur(pixels, (0, 0), sigmaX=rng.uniform(0.4, 1))
    elif rng.random() < _ELLIPSES_PROBABILITY:
        pixels = pixels * rng.uniform(0, 0.5) + rng.uniform(0, 0.5)
        for size in sorted(rng.uniform(4, 40, rng.integers(3, 60)), reverse=True):
            center, axes = rng.uniform(0, _WIDTH, 2).tolist(), (size, size * rng.uniform(0.1, 2))
            ellipse = (center, axes, rng.uniform(0, 180))
            cv2.ellipse(pixels, ellipse, color=rng.random(), thickness=int(rng.choice([cv2.FILLED, cv2.FILLED, 2])))
    contrast, brightness = 256 ** rng.uniform(0, 1.1), rng.uniform(40, 215)
    return ((pixels - 0.5) * contrast + brightness).clip(0, 255).astype(np.uint8)


def _draw_text(pixels: NDArray[Any], text: str, row: int, font: int, font_scale: float, intensity: float) -> None:
    """Draw on floating-point `pixels` through an alpha mask, because OpenCV 5's `putText` accepts only 8-bit images."""
    alpha = np.zeros(pixels.shape, np.uint8)
    cv2.putText(alpha, text, (0, row), font, font_scale, 255)
    pixels += (intensity - pixels) * alpha / 255


def _simulate_tight_crop(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Replace everything outside a random box around the face by replicating the box's edge, as warping does."""
    top_left = GROUND_TRUTH.map_point(complex(-rng.uniform(0.8, 1.4), -rng.uniform(0.35, 1.2)))
    bottom_right = GROUND_TRUTH.map_point(complex(rng.uniform(0.8, 1.4), rng.uniform(1.25, 2)))
    top, left, bottom, right = int(top_left.imag), int(top_left.real), int(bottom_right.imag), int(bottom_right.real)
    margins = (top, _HEIGHT - bottom, left, _WIDTH - right)
    return np.asarray(cv2.copyMakeBorder(pixels[top:bottom, left:right], *margins, cv2.BORDER_REPLICATE))


def _generate_depth_map(rng: np.random.Generator) -> NDArray[np.float32]:
    """Return the depth, in pixels, of an ellipsoidal head with Gaussian facial features.

    Unlike in `learning.relighting`, the shape is random, and it fills the canvas instead of the stored crop.
    """
    rows, columns = np.mgrid[:_HEIGHT, :_WIDTH]
    eye_distance = CANVAS_GEOMETRY.eye_distance
    x, y = (columns - GROUND_TRUTH.center.real) / eye_distance, (rows - GROUND_TRUTH.center.imag) / eye_distance

    def compute_gaussian(center_x: float, center_y: float, width: float, height: float) -> NDArray[np.float64]:
        """Symmetric about the face's midline. The arguments are in face coordinates."""
        return np.exp(-(((abs(x) - center_x) / width) ** 2) - ((y - center_y) / height) ** 2)

    head = np.sqrt(np.maximum(0, 1 - (x / rng.uniform(1.05, 1.3)) ** 2 - ((y - 0.25) / 1.8) ** 2))
    nose = 0.26 * compute_gaussian(0, 0.56, 0.2, 0.17) + 0.17 * compute_gaussian(0, 0.3, 0.14, 0.3)
    lips, eyeballs = 0.06 * compute_gaussian(0, 1.02, 0.4, 0.2), 0.06 * compute_gaussian(0.5, 0, 0.18, 0.1)
    eye_sockets = 0.2 * compute_gaussian(0.45, 0, 0.32, 0.2)
    depth = head + nose * rng.uniform(0.7, 1.3) + (lips + eyeballs - eye_sockets) * rng.uniform(0.6, 1.3)
    return (depth * eye_distance).astype(np.float32)


def _render_shading(depth: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
    """Return Lambertian shading with cast shadows, under a random directional light and ambient light."""
    azimuth, elevation = rng.uniform(-1.8, 1.8), rng.uniform(-1.1, 0.7)
    light_x, light_z = math.cos(elevation) * math.sin(azimuth), math.cos(elevation) * math.cos(azimuth)
    light_y = math.sin(elevation)
    gradient_y, gradient_x = np.gradient(depth)
    normal_length = np.hypot(1, np.hypot(gradient_y, gradient_x))
    diffuse = np.maximum(0, light_z - light_x * gradient_x - light_y * gradient_y) / normal_length
    for ray_length in range(2, 30, 2):
        occluder_depth = np.roll(depth, (-round(ray_length * light_y), -round(ray_length * light_x)), (0, 1))
        diffuse[occluder_depth > depth + ray_length * light_z + 1] = 0
    blurred = cv2.GaussianBlur(diffuse.astype(np.float32), (0, 0), sigmaX=rng.uniform(0.6, 1.6))
    ambient = math.exp(rng.uniform(-4, -1))
    return np.asarray(blurred + ambient, np.float32)
