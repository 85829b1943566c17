"""Synthetic illumination: the depth map of a generic face, and its Lambertian shading with cast shadows."""

from functools import cache

import cv2
import numpy as np

from mien.arrays import FloatArray
from mien.imaging.crop import EYE_DISTANCE, EYE_ROW, SIZE

_HEAD_HALF_WIDTH, _HEAD_HALF_HEIGHT, _HEAD_CENTER_Y = 1.25, 1.9, 0.25  # An ellipsoid, in eye distances.
_SHADOW_STEP_PIXELS, _MAX_SHADOW_PIXELS = 2, SIZE // 3

# (x, y, half-width, half-height, amplitude), in eye distances from the eyes' midpoint. Each is also mirrored in x.
_GAUSSIAN_FEATURES = (
    (0.0, 0.25, 0.12, 0.35, 0.07),  # bridge of the nose
    (0.0, 0.62, 0.16, 0.17, 0.13),  # tip of the nose
    (0.2, 0.68, 0.09, 0.09, 0.06),  # nostrils
    (0.45, -0.02, 0.3, 0.19, -0.15),  # eye sockets
    (0.5, 0.02, 0.16, 0.1, 0.06),  # eyeballs
    (0.45, -0.3, 0.35, 0.1, 0.04),  # brows
    (0.6, 0.5, 0.28, 0.28, 0.05),  # cheeks
    (0.0, 1.0, 0.33, 0.09, 0.035),  # upper lip
    (0.0, 1.2, 0.28, 0.07, 0.035),  # lower lip
    (0.0, 1.65, 0.3, 0.2, 0.07),  # chin
)


@cache
def build_depth_map() -> FloatArray:
    """Return the (SIZE, SIZE) depth toward the camera, in pixels, relative to the eyes."""
    rows, columns = np.indices((SIZE, SIZE))
    x, y = (columns - (SIZE - 1) / 2) / EYE_DISTANCE, (rows - EYE_ROW) / EYE_DISTANCE
    depth = np.sqrt(np.maximum(1 - (x / _HEAD_HALF_WIDTH) ** 2 - ((y - _HEAD_CENTER_Y) / _HEAD_HALF_HEIGHT) ** 2, 0))
    for center_x, center_y, half_width, half_height, amplitude in _GAUSSIAN_FEATURES:
        for mirrored_x in (center_x, -center_x):
            depth += amplitude * np.exp(-(((x - mirrored_x) / half_width) ** 2) - ((y - center_y) / half_height) ** 2)
    depth -= depth[round(EYE_ROW), round((SIZE - EYE_DISTANCE) / 2)]
    return np.asarray(cv2.GaussianBlur((depth * EYE_DISTANCE).astype(np.float32), (0, 0), 1))


@cache
def render_shading(azimuth_degrees: int, zenith_degrees: int) -> FloatArray:
    """Return the (SIZE, SIZE) irradiance, from 0 to 1, under a directional light.

    `zenith_degrees` is measured from the optical axis, and `azimuth_degrees` clockwise from the image's x axis.
    """
    depth = build_depth_map()
    light_x, light_y = np.cos(np.radians(azimuth_degrees)), np.sin(np.radians(azimuth_degrees))
    sine, cosine = np.sin(np.radians(zenith_degrees)), np.cos(np.radians(zenith_degrees))
    gradient_y, gradient_x = np.gradient(depth)
    irradiance = (cosine - sine * (gradient_x * light_x + gradient_y * light_y)) / np.sqrt(
        1 + gradient_x**2 + gradient_y**2
    )
    is_shadowed = np.zeros((SIZE, SIZE), bool)
    for step in range(_SHADOW_STEP_PIXELS, _MAX_SHADOW_PIXELS, _SHADOW_STEP_PIXELS):
        shift = np.array([[1, 0, -step * light_x], [0, 1, -step * light_y]])
        occluder_depth = cv2.warpAffine(depth, shift, (SIZE, SIZE), borderMode=cv2.BORDER_REPLICATE)
        is_shadowed |= (occluder_depth - depth) * sine > step * cosine
    return np.asarray(cv2.GaussianBlur((np.maximum(irradiance, 0) * ~is_shadowed).astype(np.float32), (0, 0), 1))
