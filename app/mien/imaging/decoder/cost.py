"""The memory cost of decoding an image, estimated from its header, and the limits on that cost."""

from typing import NamedTuple

from mien.errors import ImageTooLarge

MAX_SIDE = 65_535  # JPEG's own limit. Pillow allocates 8 bytes per row, whatever the width.
MAX_DECODE_BYTES = 768_000_000  # No accepted image's estimate exceeds this.
OUT_OF_MEMORY_EXIT_CODE = 12  # Of a child process that reached its memory limit.


class CostProfile(NamedTuple):
    """The cost of one encoding. `bytes_per_pixel` is the peak over both processes, with color and rotation."""

    name: str
    max_megapixels: int
    bytes_per_pixel: int

    def validate_size(self, width: int, height: int) -> None:
        if width * height > self.max_megapixels * 10**6 or max(width, height) > MAX_SIDE:
            raise ImageTooLarge(
                f"The image is {width}x{height}, over the limit for {self.name} of {self.max_megapixels} megapixels "
                f"or {MAX_SIDE:,} pixels a side. Send a smaller copy."
            )


# A JPEG with more pixels is never decoded at more than half size, so it costs less than one of this size.
MAX_FULL_SIZE_JPEG_PIXELS = 64_000_000

BASELINE_JPEG = CostProfile("baseline JPEG", 120, 12)
MULTI_SCAN_JPEG = CostProfile("progressive JPEG", 64, 12)  # libjpeg keeps every coefficient, at 2 bytes a sample.
CMYK_JPEG = CostProfile("CMYK JPEG", 36, 16)
HEIC = CostProfile("HEIC", 64, 12)
HIGH_DEPTH_HEIC = CostProfile("HEIC with transparency, or over 8 bits in 4:2:2 or 4:4:4", 36, 21)
AVIF = CostProfile("AVIF", 51, 15)
WEBP = CostProfile("WebP", 26, 24)
JPEG_2000 = CostProfile("JPEG 2000", 13, 32)
RASTER = CostProfile("PNG, TIFF, BMP, GIF or PNM", 64, 12)
HIGH_DEPTH_RASTER = CostProfile("an image with transparency, CMYK or over 8 bits a sample", 36, 21)
PYTHON_CODEC = CostProfile("ASCII or rescaled PNM, or run-length BMP", 6, 32)  # Pillow decodes these in Python.
