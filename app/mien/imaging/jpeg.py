"""The fast path for baseline JPEG, which cameras write: decoding directly with libjpeg-turbo.

Pillow gives the same pixels, but parses the header in Python, which takes a third longer on a small image.
"""

import re
import struct
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from mien.imaging.jpeg_end_marker import END_MARKER, lacks_end_marker

_SOF0_MARKER, _APP1_MARKER, _SOS_MARKER = 0xC0, 0xE1, 0xDA  # Baseline frame, EXIF or XMP, start of scan.
# The start of a scan that holds every component, and the color space that its component count implies.
_SCAN_COLOR_SPACES = {b"\xff\xda\0\x08\x01": "Gray", b"\xff\xda\0\x0c\x03": "YCbCr"}
_MAX_SEGMENTS = 100
_MIN_SIDE = 64  # Below it, two of libjpeg's scales can give the same size.
_EXIF_PREFIX, _XMP_PREFIX = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([0-9])')
_ORIENTATION_TAG = 0x0112
_INTEGER_FORMATS = {3: "H", 4: "I"}  # TIFF's SHORT and LONG.
_MAX_EXIF_ENTRIES = 1000
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # For cv2.flip, after orientations 5 to 8 are transposed.


class BaselineHeader(NamedTuple):
    width: int
    height: int
    has_color: bool
    orientation: int  # EXIF's, from 1 (upright) to 8.

    @property
    def is_transposed(self) -> bool:
        return self.orientation > 4


def read_baseline_header(data: bytes) -> BaselineHeader | None:
    """Return the header of a single-scan JPEG in grayscale or YCbCr. Return None for any other file."""
    markers, metadata_segments, offset = set(), [], 2
    for _ in range(_MAX_SEGMENTS):
        if offset + 3 >= len(data) or data[offset] != 0xFF or data[offset + 1] == _SOS_MARKER:
            break
        markers.add(data[offset + 1])
        segment_end = offset + 2 + 256 * data[offset + 2] + data[offset + 3]
        if data[offset + 1] == _APP1_MARKER:
            metadata_segments.append(data[offset + 4 : segment_end])
        offset = segment_end
    if _SOF0_MARKER not in markers or (color_space := _SCAN_COLOR_SPACES.get(data[offset : offset + 5])) is None:
        return None
    try:
        height, width, declared_color_space, _ = simplejpeg.decode_jpeg_header(data)
    except ValueError, KeyError:  # simplejpeg raises KeyError for an unknown chroma subsampling.
        return None
    if declared_color_space != color_space or min(width, height) < _MIN_SIDE:
        return None
    return BaselineHeader(width, height, color_space != "Gray", _read_orientation(metadata_segments))


def decode_baseline(data: bytes, header: BaselineHeader, color: bool, reduction: int) -> NDArray[np.uint8] | None:
    """Return upright (height, width[, 3]) pixels, downscaled by `reduction` (1, 2, 4 or 8), or None if corrupt."""
    size = {"min_width": -(-header.width // reduction), "min_height": -(-header.height // reduction)}
    if lacks_end_marker(data):
        data += END_MARKER  # Decoding is strict, so an incomplete scan still fails.
    try:
        if color and header.has_color:
            pixels = simplejpeg.decode_jpeg(data, "RGB", **size)
        else:
            pixels = simplejpeg.decode_jpeg(data, "GRAY", **size)[:, :, 0]
    except ValueError:
        return None
    if header.is_transposed:
        pixels = cv2.transpose(pixels)
    return cv2.flip(pixels, _FLIP_CODES[header.orientation]) if header.orientation in _FLIP_CODES else pixels


def _read_orientation(segments: list[bytes]) -> int:
    """Return the orientation in the first EXIF segment, or else in the first XMP segment, or else 1."""
    if not segments:
        return 1
    exif = next((segment for segment in segments if segment.startswith(_EXIF_PREFIX)), b"")
    if (orientation := _read_exif_orientation(exif.removeprefix(_EXIF_PREFIX))) is None:
        xmp = next((segment for segment in segments if segment.startswith(_XMP_PREFIX)), b"")
        orientation = int(match[1]) if (match := _XMP_ORIENTATION.search(xmp)) else 1
    return orientation if 1 <= orientation <= 8 else 1


def _read_exif_orientation(tiff: bytes) -> int | None:
    """Return the orientation in the first directory of the TIFF structure that EXIF uses, if it has one."""
    byte_order = "<" if tiff.startswith(b"II") else ">"
    with suppress(struct.error):  # Damaged metadata does not invalidate the pixels.
        (offset,) = struct.unpack_from(byte_order + "I", tiff, 4)
        (entry_count,) = struct.unpack_from(byte_order + "H", tiff, offset)
        for index in range(min(entry_count, _MAX_EXIF_ENTRIES)):
            tag, value_type, _, value = struct.unpack_from(byte_order + "HHI4s", tiff, offset + 2 + 12 * index)
            if tag == _ORIENTATION_TAG and value_type in _INTEGER_FORMATS:
                return struct.unpack_from(byte_order + _INTEGER_FORMATS[value_type], value)[0]
    return None
