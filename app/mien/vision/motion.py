"""Motion detection by frame differencing on a thumbnail."""

import numpy as np
from numpy.typing import NDArray

from mien.imaging.image import LazyImage
from mien.vision.face import BoundingBox

_THUMBNAIL_SIDE = 96  # The longer one. The smallest detectable face covers two by two of its pixels.
_MIN_DIFFERENCE = 8  # In gray levels. Downscaling leaves less sensor noise than this.

type Thumbnail = NDArray[np.int16]


def create_thumbnail(image: LazyImage) -> Thumbnail:
    step = _compute_step(image)
    width, height = (max(1, round(side / step)) for side in (image.width, image.height))
    return image.gray_pyramid.warp_region((1 + 1j) * (step - 1) / 2, complex(step), width, height).astype(np.int16)


def locate_motion(image: LazyImage, thumbnail: Thumbnail, reference: Thumbnail | None) -> BoundingBox | None:
    """Return the box around what differs from `reference`, or None. Without a reference, it is the whole image."""
    if reference is None or reference.shape != thumbnail.shape:
        return BoundingBox(0, 0, image.width, image.height)
    is_changed = np.abs(thumbnail - reference) >= _MIN_DIFFERENCE
    if not len(rows := np.flatnonzero(is_changed.any(axis=1))):
        return None
    columns, step = np.flatnonzero(is_changed.any(axis=0)), _compute_step(image)
    left, top, right, bottom = (round(step * int(i)) for i in (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
    return BoundingBox(left, top, right - left, bottom - top)


def _compute_step(image: LazyImage) -> float:
    return max(image.width, image.height) / _THUMBNAIL_SIDE
