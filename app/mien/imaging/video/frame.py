"""A decoded video frame, which converts to grayscale or RGB only when a caller needs that."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mien.imaging.decoder.pool import DecodedImage

_MAX_REDUCTION = 8
_LIMITED_RANGE_GAIN, _LIMITED_RANGE_BLACK = 255 / 219, 16


@dataclass(frozen=True)
class VideoFrame:
    """An `ImageSource`. The decoder process imports this module, so OpenCV is imported on use."""

    planes: NDArray[np.uint8]  # (height * 3 / 2, width): the Y, U and V planes of yuv420p.
    seconds: float  # From the first frame.
    quarter_turn_count: int  # The counterclockwise rotation that makes the frame upright.
    colorspace: int  # FFmpeg's AVColorSpace.
    is_full_range: bool

    min_reduction: ClassVar[int] = 1

    @property
    def size(self) -> tuple[int, int]:
        """The upright width and height."""
        width, height = self.planes.shape[1], len(self.planes) * 2 // 3
        return (height, width) if self.quarter_turn_count % 2 else (width, height)

    def decode(self, color: bool, max_reduction: int) -> DecodedImage:
        """Return upright pixels, downscaled by a power of two."""
        import cv2

        pixels = self._convert_to_rgb() if color else self.planes[: len(self.planes) * 2 // 3]
        reduction = 1
        while 2 * reduction <= min(max_reduction, _MAX_REDUCTION) and not (pixels.shape[0] | pixels.shape[1]) % 2:
            # OpenCV vectorizes only the factor of 2.
            pixels = np.asarray(cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
            reduction *= 2
        if not color and not self.is_full_range:
            offset = -_LIMITED_RANGE_BLACK * _LIMITED_RANGE_GAIN
            pixels = np.asarray(cv2.addWeighted(pixels, _LIMITED_RANGE_GAIN, pixels, 0, offset))
        return DecodedImage(np.ascontiguousarray(np.rot90(pixels, self.quarter_turn_count)), reduction, self.size)

    def _convert_to_rgb(self) -> NDArray[np.uint8]:
        import av

        frame = av.VideoFrame.from_numpy_buffer(self.planes, "yuv420p")
        frame.colorspace = self.colorspace
        frame.color_range = av.video.reformatter.ColorRange["JPEG" if self.is_full_range else "MPEG"]
        return np.asarray(frame.to_ndarray(format="rgb24", threads=1), np.uint8)
