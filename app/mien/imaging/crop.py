"""The aligned crop: the output of `vision`, which is stored, and the input of every engine.

Its geometry is a stored format. Changing it would misalign every face already enrolled.
"""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mien.arrays import make_read_only
from mien.imaging.resampling import warp_bilinear

type CropCallback = Callable[[Crop], None]

SIZE = 192
EYE_DISTANCE = 48.0
EYE_ROW = 84.0  # Both eyes are on this row, symmetric about the vertical center line.
_JPEG_QUALITY = 92
_INNER_FACE = np.s_[64:148, 62:130]


@dataclass(frozen=True)
class CropGeometry:
    """The size of an aligned face and the position of its eyes, in its own pixels. The eyes are centered in x."""

    width: int
    height: int
    eye_distance: float
    eye_row: float

    @cached_property
    def between_eyes(self) -> complex:
        """The midpoint of the eyes, as x + yj."""
        return complex((self.width - 1) / 2, self.eye_row)


STORED_CROP_GEOMETRY = CropGeometry(SIZE, SIZE, EYE_DISTANCE, EYE_ROW)


@dataclass(frozen=True, eq=False)
class Crop:
    pixels: NDArray[np.uint8]  # (SIZE, SIZE) grayscale or (SIZE, SIZE, 3) RGB
    roll: float = 0.0  # The angle of the eye line in the original image, in degrees, clockwise positive.

    @cached_property
    def gray_pixels(self) -> NDArray[np.uint8]:
        """The (SIZE, SIZE) grayscale pixels."""
        return self.pixels if self.pixels.ndim == 2 else np.asarray(cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY))

    @property
    def inner_face(self) -> NDArray[np.uint8]:
        """The gray pixels from the eyebrows to the mouth."""
        return self.gray_pixels[_INNER_FACE]

    def extract_gray(self, geometry: CropGeometry, roll: float = 0.0) -> NDArray[np.uint8]:
        """Return (height, width) pixels, with the eye line rotated by `roll` degrees."""
        return _warp_crop(self.gray_pixels, geometry, roll)

    def extract_rgb(self, geometry: CropGeometry) -> NDArray[np.uint8]:
        """Return (height, width, 3) pixels."""
        output = _warp_crop(self.pixels, geometry, 0.0)
        return output if output.ndim == 3 else np.asarray(cv2.cvtColor(output, cv2.COLOR_GRAY2RGB))

    def to_jpeg(self) -> bytes:
        """Encode the crop. `roll` is stored in the JPEG comment, so the file is self-contained."""
        file = io.BytesIO()
        Image.fromarray(self.pixels).save(file, "JPEG", quality=_JPEG_QUALITY, comment=f"{self.roll:.2f}")
        return file.getvalue()

    @classmethod
    def from_jpeg(cls, data: bytes) -> Self:
        image = Image.open(io.BytesIO(data), formats=["JPEG"])
        if image.size != (SIZE, SIZE) or image.mode not in ("L", "RGB"):
            raise ValueError(f"A crop must be {SIZE} pixels square in mode L or RGB, got {image.size} in {image.mode}.")
        return cls(np.asarray(image), float(image.info["comment"]))


def _warp_crop(pixels: NDArray[np.uint8], geometry: CropGeometry, roll: float) -> NDArray[np.uint8]:
    center = STORED_CROP_GEOMETRY.between_eyes
    translation = geometry.between_eyes - center
    matrix = cv2.getRotationMatrix2D((center.real, center.imag), -roll, geometry.eye_distance / EYE_DISTANCE)
    matrix[0, 2] += translation.real
    matrix[1, 2] += translation.imag
    # Not cv2.warpAffine: its rounding differs between OpenCV versions, and stored templates must stay reproducible.
    step, _, origin = (complex(x, y) for x, y in cv2.invertAffineTransform(matrix).T)
    channel_count = 1 if pixels.ndim == 2 else 3
    rows = make_read_only(pixels).reshape(len(pixels), -1)
    output = warp_bilinear(rows, channel_count, origin, step, geometry.width, geometry.height, False)
    return output.reshape(geometry.height, geometry.width, *pixels.shape[2:])
