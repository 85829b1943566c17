"""The scales at which an image is scanned, and one pass of the detector at such a scale.

A level's `step` is its downscaling factor: the distance between its pixels, in pixels of the original image.
"""

import cmath
import math
from functools import cached_property
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from mien.imaging.image import LazyImage
from mien.vision.detectors.base import Detector, Proposal
from mien.vision.verification import TURNS

MAX_UPSAMPLING = 1.3  # A level may be finer than the decoded pixels by this factor.

# The eye distance of the smallest face to detect: in pixels, and as fractions of the image's sides.
_MIN_EYE_DISTANCE = 12.0
_LONGER_SIDE_FRACTION = 1 / 190  # Up to an aspect ratio of 16:9.
_SHORTER_SIDE_FRACTION = _LONGER_SIDE_FRACTION * 16 / 9  # Beyond it, so that a wider frame keeps its small faces.
_MAX_AREA = 2 * 190**2  # In squared eye distances. It bounds the cost at twice that of a square image.
_MAX_TILE_SIDE = 2048  # A longer level is split into tiles, which bounds the detector's memory.
_TILE_OVERLAP = 128  # A face that is larger than this is within the range of a coarser level.
_MIN_LEVEL_RATIO = 1.3  # A level within this factor of the finest is replaced by the finest.
_TURNED_STEP_RATIO = 3.5  # Of the finest turned level to the finest upright one. Three turns cost a quarter of it.
_TURNED_LEVEL_RATIO = 4.0  # Between consecutive turned levels.
_BRIGHTENING_LUT = np.interp(np.arange(256), (0, 16, 64, 255), (0, 96, 208, 255)).astype(np.uint8)


class Level(NamedTuple):
    step: float
    turn: complex = 1  # The rotation of the image's content, which the pass undoes.
    rotation_degrees: float = 0.0
    padding: float = 0.0  # On each side, in pixels of the original.
    brighten: bool = False
    small_only: bool = False


class LevelScanner:
    def __init__(self, image: LazyImage, detector: Detector) -> None:
        self.image, self.detector = image, detector

    @cached_property
    def initial_step(self) -> float:
        shorter_side, longer_side = self.image.sides
        return max(shorter_side, longer_side / 2) / self.detector.initial_size

    @cached_property
    def min_step(self) -> float:
        return _compute_min_eye_distance(*self.image.sides) / self.detector.min_eye_distance

    def compute_next_step(self, step: float) -> float:
        return step / 2 if step / 2 > self.min_step * _MIN_LEVEL_RATIO else self.min_step

    def list_turned_levels(self) -> list[Level]:
        """Return the levels that find the faces of a turned image, coarsest first."""
        steps = [min(self.min_step * _TURNED_STEP_RATIO, self.initial_step)]
        while steps[-1] * _TURNED_LEVEL_RATIO <= self.initial_step:
            steps.append(steps[-1] * _TURNED_LEVEL_RATIO)
        return [Level(step, turn) for step in reversed(steps) for turn in TURNS]

    def is_scanning(self, level: Level) -> bool:
        """Return whether another thread is running the pass at `level`, so that `propose_faces` would wait."""
        return False

    def propose_faces(self, level: Level) -> list[Proposal]:
        """Run the detector on the whole loaded image at `level`. Return proposals in the original's pixels."""
        image, rotation = self.image, cmath.rect(1, math.radians(level.rotation_degrees)) * level.turn
        image.ensure_resolution(level.step * MAX_UPSAMPLING)
        cos, sin = abs(rotation.real), abs(rotation.imag)
        width = round((image.width * cos + image.height * sin + 2 * level.padding) / level.step)
        height = round((image.height * cos + image.width * sin + 2 * level.padding) / level.step)
        if min(width, height) < 2 * self.detector.min_eye_distance:
            return []
        rotated_step = level.step * rotation
        origin = complex(image.width - 1, image.height - 1) / 2 - rotated_step * complex(width - 1, height - 1) / 2
        has_black_border = bool(level.rotation_degrees or level.padding)
        proposals = []
        for (left, tile_width), (top, tile_height) in product(_split_into_tiles(width), _split_into_tiles(height)):
            tile_origin = origin + rotated_step * complex(left, top)
            pixels = image.gray_pyramid.warp_region(
                tile_origin, rotated_step, tile_width, tile_height, has_black_border
            )
            if level.brighten:  # Both detectors miss a backlit face.
                pixels = np.asarray(cv2.LUT(pixels, _BRIGHTENING_LUT), np.uint8)
            proposals += [
                proposal.map_to_image(tile_origin, rotated_step)
                for proposal in self.detector.propose_faces(pixels, level.small_only)
            ]
        return proposals


def _compute_min_eye_distance(shorter_side: int, longer_side: int) -> float:
    proportional = min(longer_side * _LONGER_SIDE_FRACTION, shorter_side * _SHORTER_SIDE_FRACTION)
    return max(_MIN_EYE_DISTANCE, proportional, math.sqrt(shorter_side * longer_side / _MAX_AREA))


def _split_into_tiles(length: int) -> list[tuple[int, int]]:
    """Return the (start, length) of each tile along one axis of a level."""
    starts = range(0, max(length - _TILE_OVERLAP, 1), _MAX_TILE_SIDE - _TILE_OVERLAP)
    return [(start, min(length - start, _MAX_TILE_SIDE)) for start in starts]
