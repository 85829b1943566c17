"""The 2D similarity transform (translation, scale and in-plane rotation) from face to image coordinates.

Points are complex numbers, x + yj, with y down and pixel centers at integers, so that one multiplication scales and
rotates them. In face coordinates the eyes are at -0.5 and 0.5, and the mouth is near 1j.
"""

import cmath
import math
from typing import NamedTuple, Self


class SimilarityTransform(NamedTuple):
    center: complex  # The midpoint of the eyes.
    eye_axis: complex  # The vector from the eye on the image's left to the other eye.

    @classmethod
    def from_eyes(cls, left_eye: complex, right_eye: complex) -> Self:
        return cls((left_eye + right_eye) / 2, right_eye - left_eye)

    @property
    def eye_distance(self) -> float:
        return abs(self.eye_axis)

    @property
    def roll(self) -> float:
        """The angle of the eye line in degrees, clockwise positive."""
        return math.degrees(cmath.phase(self.eye_axis))

    @property
    def upright_roll(self) -> float:
        """`roll` relative to the nearest quarter turn: the roll that the face has in the image turned upright."""
        return math.remainder(self.roll, 90)

    def map_point(self, point: complex) -> complex:
        """Convert `point` from face coordinates to image coordinates."""
        return self.center + self.eye_axis * point

    def apply_offset(self, translation: complex, log_scale_rotation: complex) -> SimilarityTransform:
        """`translation` is in face coordinates; `log_scale_rotation` is log(scale) + j * angle, in radians."""
        return SimilarityTransform(self.map_point(translation), self.eye_axis * cmath.exp(log_scale_rotation))

    def compute_offset_to(self, target: SimilarityTransform) -> tuple[complex, complex]:
        """Return the arguments for which `apply_offset` gives `target`."""
        return (target.center - self.center) / self.eye_axis, cmath.log(target.eye_axis / self.eye_axis)
