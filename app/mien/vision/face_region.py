"""The pixels that a face is assessed and cropped from: the image itself, or an undistorted copy of part of it."""

import math
from typing import NamedTuple, Self

import cv2
import numpy as np

from mien.imaging.crop import EYE_DISTANCE, SIZE, STORED_CROP_GEOMETRY, Crop
from mien.imaging.image import LazyImage
from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform

_COPY_SIDE = 7.0  # In eye distances. It covers the stored crop at any roll, after either correction.
_EYE_CORNERS = (-0.7, 0.7)  # The outer ones, in face coordinates.


class FaceRegion(NamedTuple):
    gray_pyramid: Pyramid
    pyramid: Pyramid  # RGB if the image is.
    transform: SimilarityTransform  # In the pyramids' coordinates, whose unit is a pixel of the original image.

    @classmethod
    def from_image(cls, image: LazyImage, transform: SimilarityTransform) -> Self:
        return cls(image.gray_pyramid, image.pyramid, transform)

    def undo_width_scale(self, width_scale: float) -> FaceRegion:
        """Return a copy around the face, with its width divided by `width_scale`. Its transform needs realignment."""
        center, eye_axis = self.transform
        turn = 1j ** round(self.transform.roll / 90)
        reduction = max(1, int(abs(eye_axis) / EYE_DISTANCE))
        side = round(_COPY_SIDE * abs(eye_axis) / reduction)
        step, width = reduction * turn, round(side / width_scale)
        pixels = self.pyramid.warp_region(center - step * (1 + 1j) * (side - 1) / 2, step, side, side)
        pixels = np.asarray(cv2.resize(pixels, (width, side), interpolation=cv2.INTER_CUBIC))
        gray_pixels = pixels if pixels.ndim == 2 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)
        copy_center = complex(width * reduction - 1, side * reduction - 1) / 2
        transform = SimilarityTransform(copy_center, eye_axis / turn / math.sqrt(width_scale))
        return FaceRegion(Pyramid(gray_pixels, reduction), Pyramid(pixels, reduction), transform)

    def crop_face(self) -> Crop:
        return Crop(self.pyramid.warp_face(self.transform, STORED_CROP_GEOMETRY), self.transform.upright_roll)


def is_truncated(image: LazyImage, transform: SimilarityTransform) -> bool:
    """Return whether the image's border cuts off one side of the face, through the eye or nearer to the nose."""
    return sum(image.contains_point(transform.map_point(corner)) for corner in _EYE_CORNERS) == 1


def mirror_missing_pixels(crop: Crop, image: LazyImage, transform: SimilarityTransform) -> Crop:
    """Replace each pixel of `crop` that lies outside `image` by its mirror image on the other side of the face."""
    rows, columns = np.ogrid[:SIZE, :SIZE]
    face_points = (columns + 1j * rows - STORED_CROP_GEOMETRY.between_eyes) / EYE_DISTANCE
    points = transform.center + transform.eye_axis * face_points
    is_inside = (points.real >= 0) & (points.real < image.width) & (points.imag >= 0) & (points.imag < image.height)
    is_replaced, pixels = ~is_inside & is_inside[:, ::-1], crop.pixels.copy()
    pixels[is_replaced] = crop.pixels[:, ::-1][is_replaced]
    return Crop(pixels, crop.roll)
