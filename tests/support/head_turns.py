"""Renders a photo on a surface that turns before a camera: a flat or bent print, or a relief that stands for a head."""

from functools import cache

import cv2
import numpy as np
from PIL import Image

from mien.imaging.image import LazyImage
from mien.vision import FaceExtractor
from tests.support.liveness import tint_face

FRAME_SIDE = 320
_EYE_PIXELS = 48  # The eye distance in a frame. Surface coordinates are in eye distances, from between the eyes.
_RAY_ITERATION_COUNT = 6
_GRID_SIDE = 80  # Rays are traced on a coarser grid, and interpolated.


def compute_head_depth(x, y):
    """A rounded face with a nose. Depth is toward the camera."""
    return -0.3 * x**2 / (1 + 0.2 * x**2) + 0.3 * np.exp(-((x / 0.22) ** 2) - ((y - 0.55) / 0.3) ** 2)


def create_bend(curvature=0.0, direction=0.0, is_creased=False):
    """Return the depth of a print that is curled, or folded through the nose, across `direction` (radians)."""

    def compute_depth(x, y):
        offset = abs(x * np.cos(direction) + (y - 0.55) * np.sin(direction))
        return -curvature * (offset if is_creased else offset**2 / (1 + 0.2 * offset**2))

    return compute_depth


def plan_yaws(steps, degrees=22, frames_per_step=6):
    """Return each frame's yaw in radians. A turn to the person's left moves the nose to the image's right."""
    arc = np.radians(degrees) * np.sin(np.linspace(0, np.pi, frames_per_step + 1)[1:])
    return np.concatenate([[0], *(arc if step == "left" else -arc for step in steps)])


def render_surface(pixels, eyes, compute_depth, yaw, *, pitch=0.0, roll=0.0, shift=0j, camera_distance=9.0):
    """Return a frame of the RGB `pixels`, whose `eyes` are two points x + yj."""
    rotation = cv2.Rodrigues(np.array([pitch, yaw, roll], float))[0]
    coordinates = ((np.arange(_GRID_SIDE) + 0.5) / _GRID_SIDE - 0.5) * FRAME_SIDE / _EYE_PIXELS
    columns, rows = np.meshgrid(coordinates - shift.real, coordinates + 0.4 - shift.imag)
    directions = np.stack([columns, rows, np.full_like(rows, -camera_distance)], axis=-1) @ rotation
    camera = np.array([0, 0, camera_distance]) @ rotation
    depth = np.zeros_like(rows)
    for _ in range(_RAY_ITERATION_COUNT):
        x, y, _ = np.moveaxis(camera + directions * ((depth - camera[2]) / directions[..., 2])[..., None], -1, 0)
        depth = compute_depth(x, y)
    points = (eyes[0] + eyes[1]) / 2 + (eyes[1] - eyes[0]) * (x + 1j * y)
    grid = cv2.resize(np.stack([points.real, points.imag], axis=-1).astype(np.float32), (FRAME_SIDE, FRAME_SIDE))
    return cv2.remap(pixels, grid, None, cv2.INTER_LINEAR, borderValue=(150, 110, 70))


def record_turns(path, steps, compute_depth=compute_head_depth):
    """Return the PIL frames in which the ORL photo at `path`, on a surface, follows `steps`."""
    pixels = np.asarray(tint_face(Image.open(path)))
    transform = _create_extractor().extract_enrollment_face(LazyImage(path.read_bytes())).transform
    eyes = transform.map_point(-0.5), transform.map_point(0.5)
    return [Image.fromarray(render_surface(pixels, eyes, compute_depth, yaw)) for yaw in plan_yaws(steps)]


@cache
def _create_extractor():
    return FaceExtractor("haar", None)
