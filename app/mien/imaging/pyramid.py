"""An image pyramid (mipmap), from which scaled and rotated regions are sampled without aliasing."""

import math

import numpy as np
from numpy.typing import NDArray

from mien.arrays import make_read_only
from mien.imaging.crop import CropGeometry
from mien.imaging.resampling import downsample_2x, warp_bilinear
from mien.imaging.transform import SimilarityTransform

_MAX_SAMPLING_STEP = 1.6  # In pixels of a level. Bilinear sampling aliases at larger steps.
_HALF_PIXEL = 0.5 + 0.5j


class Pyramid:
    """`pixels`, (height, width) or (height, width, 3), is the original image at 1/`reduction` of its size.

    All coordinates are in pixels of the original. Levels are computed on first use.
    """

    def __init__(self, pixels: NDArray[np.uint8], reduction: int = 1) -> None:
        self.pixels, self.reduction = pixels, reduction
        self._channel_count = 1 if pixels.ndim == 2 else 3
        self._levels = [make_read_only(pixels).reshape(len(pixels), -1)]
        self._max_level_index = min(pixels.shape[:2]).bit_length() - 1

    def warp_face(self, transform: SimilarityTransform, geometry: CropGeometry) -> NDArray[np.uint8]:
        """Return the face at `transform`, aligned to `geometry`."""
        step = transform.eye_axis / geometry.eye_distance
        return self.warp_region(transform.center - step * geometry.between_eyes, step, geometry.width, geometry.height)

    def warp_region(
        self, origin: complex, step: complex, width: int, height: int, has_black_border: bool = False
    ) -> NDArray[np.uint8]:
        """Return (height, width[, 3]) pixels, of which (x, y) is the original at `origin + step * (x + yj)`.

        Samples outside the original are 0 if `has_black_border`, and otherwise replicate its edge.
        """
        level_index = math.ceil(math.log2(abs(step) / self.reduction / _MAX_SAMPLING_STEP))
        level_index = min(max(level_index, 0), self._max_level_index)
        levels, scale = self._levels, complex(self.reduction << level_index)
        while len(levels) <= level_index:
            levels.append(make_read_only(downsample_2x(levels[-1], self._channel_count)))
        origin = (origin + _HALF_PIXEL) / scale - _HALF_PIXEL
        region = warp_bilinear(
            levels[level_index], self._channel_count, origin, step / scale, width, height, has_black_border
        )
        return region if self._channel_count == 1 else region.reshape(height, width, 3)
