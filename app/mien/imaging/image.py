"""An uploaded image, decoded at the lowest resolution that its callers require."""

import math
from concurrent.futures import Executor, Future
from typing import Protocol

import cv2
import numpy as np

from mien.imaging.decoder.pool import DecodedImage
from mien.imaging.decoding import EncodedImage
from mien.imaging.pyramid import Pyramid

_MIN_INITIAL_SIDE = 320  # The first decode keeps at least this many pixels along the longer side.


class ImageSource(Protocol):
    """An `EncodedImage`, or a video's frame."""

    @property
    def size(self) -> tuple[int, int]: ...

    @property
    def min_reduction(self) -> int: ...

    def decode(self, color: bool, max_reduction: int) -> DecodedImage: ...


class LazyImage:
    """Reads only the header until `load`. Raises UnreadableImage or ImageTooLarge. Not thread-safe."""

    # Set by `load`.
    width: int
    height: int
    gray_pyramid: Pyramid
    pyramid: Pyramid  # RGB if `color` is set and the file has color, otherwise `gray_pyramid`.

    def __init__(self, data: bytes | ImageSource, *, color: bool = False) -> None:
        self._encoded_image: ImageSource = EncodedImage(data) if isinstance(data, bytes) else data
        self._color = color
        self._decoded: DecodedImage | None = None
        self._copies: dict[int, Future[LazyImage]] = {}  # By reduction.
        self.sides = sorted(self._encoded_image.size)
        self.pixel_count = self.sides[0] * self.sides[1]
        self.is_baseline_jpeg = isinstance(self._encoded_image, EncodedImage) and self._encoded_image.is_baseline_jpeg

    def load(self) -> None:
        """Decode at the initial resolution. Later calls do nothing."""
        if self._decoded is None:
            self._decode_pyramids(self._select_reduction(math.inf))

    def ensure_resolution(self, max_reduction: float) -> None:
        """Decode again if the image is currently downscaled by a factor greater than `max_reduction`."""
        if self.gray_pyramid.reduction > max(max_reduction, self._encoded_image.min_reduction):
            self._decode_pyramids(self._select_reduction(max_reduction))

    def prefetch_resolution(self, max_reduction: float, executor: Executor) -> Future[LazyImage]:
        """Return a copy for the thread of `executor`, as after `ensure_resolution`. Both images share one decode."""
        reduction, copy = self._select_reduction(max_reduction), LazyImage(self._encoded_image, color=self._color)
        decoded = self._decoded if self._decoded and self._decoded.reduction <= reduction else None

        def load_copy() -> LazyImage:
            copy._set_pyramids(decoded or self._encoded_image.decode(self._color, reduction))
            return copy

        self._copies[reduction] = executor.submit(load_copy)
        return self._copies[reduction]

    def contains_point(self, point: complex) -> bool:
        return 0 <= point.real < self.width and 0 <= point.imag < self.height

    def _select_reduction(self, max_reduction: float) -> int:
        """Return a power of two."""
        return 1 << max(1, int(min(max_reduction, self.sides[1] / _MIN_INITIAL_SIDE))).bit_length() - 1

    def _decode_pyramids(self, reduction: int) -> None:
        copy = self._copies.get(reduction)
        self._set_pyramids((copy and copy.result()._decoded) or self._encoded_image.decode(self._color, reduction))

    def _set_pyramids(self, decoded: DecodedImage) -> None:
        pixels, reduction, (self.width, self.height) = self._decoded = decoded
        self.sides = sorted(decoded.size)  # A JPEG 2000 file may declare another size than it has.
        self.pyramid = self.gray_pyramid = Pyramid(pixels, reduction)
        if pixels.ndim == 3:
            self.gray_pyramid = Pyramid(np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)), reduction)
