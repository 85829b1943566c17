"""Decoding of any accepted format to upright 8-bit pixels."""

from mien.imaging import jpeg
from mien.imaging.decoder import cost, pool
from mien.imaging.decoder.pool import DecodedImage

_MAX_JPEG_REDUCTION = 8  # libjpeg's smallest DCT scale is 1/8.


class EncodedImage:
    """An upload whose header has been read and checked against its format's limits.

    Raises UnreadableImage or ImageTooLarge. `memory_bytes` estimates the peak during decoding and detection.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._baseline_header = jpeg.read_baseline_header(data)
        if self._baseline_header:
            self.size, profile, is_jpeg = self._baseline_header[:2], cost.BASELINE_JPEG, True
            profile.validate_size(*self.size)
        else:
            self.size, profile, is_jpeg = pool.read_header(data)
        pixel_count = self.size[0] * self.size[1]
        self.min_reduction = 2 if is_jpeg and pixel_count > cost.MAX_FULL_SIZE_JPEG_PIXELS else 1
        self.memory_bytes = pixel_count // self.min_reduction**2 * profile.bytes_per_pixel
        self.is_baseline_jpeg = profile == cost.BASELINE_JPEG

    def decode(self, color: bool, max_reduction: int) -> DecodedImage:
        """Only a JPEG is downscaled, by a power of two. The pixels are RGB if `color` is set and the file has color."""
        reduction = min(_MAX_JPEG_REDUCTION, 1 << max(max_reduction, self.min_reduction).bit_length() - 1)
        header = self._baseline_header
        if header is None or (pixels := jpeg.decode_baseline(self._data, header, color, reduction)) is None:
            # Pillow tolerates minor corruption, and raises for the rest.
            return pool.decode_image(self._data, color, reduction, self.memory_bytes + 2 * len(self._data))
        return DecodedImage(pixels, reduction, self.size[::-1] if header.is_transposed else self.size)
