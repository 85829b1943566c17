"""Opening an image with Pillow, and selecting its cost profile. Runs in a child process."""

import io
import math
import struct
from functools import cache
from typing import NamedTuple

from PIL import Image, ImageFile, JpegImagePlugin, TiffImagePlugin, UnidentifiedImageError

from mien.errors import ImageTooLarge, UnreadableImage
from mien.imaging.decoder import cost

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_MAX_JPEG_SCANS = 200  # Encoders write about ten. Each costs a pass over the whole image, however short it is.
_MAX_JPEG_SCAN_PIXELS = 2 * 10**9  # Scans times pixels.
_START_OF_SCAN = b"\xff\xda\x00"
_PARTIAL_SCAN_STARTS = (_START_OF_SCAN + b"\x08\x01", _START_OF_SCAN + b"\x0a\x02")  # One or two components.
_JPEG_2000_SIZE_MARKER = b"\xff\x4f\xff\x51"  # SOC, then SIZ.
_MAX_JPEG_2000_TILES = 4096  # OpenJPEG allocates about 10 KB for each before it decodes any.
_MAX_TIFF_TILES = 65_536  # Or strips, of which the tallest image has one for each row.
_MIN_TIFF_TILE_LIMIT = 1024 * 1024  # In pixels. A tile may be larger than a small image.
_PYTHON_CODECS = {"ppm", "ppm_plain", "bmp_rle"}


class ImageHeader(NamedTuple):
    size: tuple[int, int]
    profile: cost.CostProfile
    is_jpeg: bool


def read_header(data: bytes) -> ImageHeader:
    """Raise UnreadableImage or ImageTooLarge for an image that must not be decoded."""
    if size := _read_webp_size(data):
        cost.WEBP.validate_size(*size)  # Opening a WebP already allocates two canvases.
        return ImageHeader(size, cost.WEBP, is_jpeg=False)
    image = open_image(data)
    profile = _select_profile(image, data)
    profile.validate_size(*image.size)
    if is_jpeg := isinstance(image, JpegImagePlugin.JpegImageFile):
        _validate_jpeg_scans(image, data)
    elif isinstance(image, TiffImagePlugin.TiffImageFile):
        _validate_tiff_tiles(image)
    elif image.format == "JPEG2000":
        _validate_jpeg_2000_tiles(data)
    return ImageHeader(image.size, profile, is_jpeg)


def open_image(data: bytes) -> ImageFile.ImageFile:
    if not data:
        raise UnreadableImage("The image is empty.")
    is_heif = data[4:8] == b"ftyp" and data[8:12] in _HEIC_BRANDS
    try:
        return Image.open(io.BytesIO(data), formats=("AVIF", "HEIF") if is_heif and _register_heic() else _FORMATS)
    except MemoryError:
        raise
    except Exception as error:  # Pillow's readers raise any type of exception for a damaged file.
        if is_heif and not _register_heic():
            raise UnreadableImage("HEIC needs Mien's heic extra: pip install '.[heic]'. Or send a JPEG.") from error
        if isinstance(error, UnidentifiedImageError):
            raise UnreadableImage(
                "The file is not an image, or its header is damaged. "
                "Send JPEG, PNG, WebP, AVIF, TIFF, BMP, GIF, PNM or JPEG 2000."
            ) from error
        raise UnreadableImage("The image's header is damaged or truncated.") from error


@cache
def _register_heic() -> bool:
    """Return whether the optional HEIC plugin is installed."""
    try:
        import pillow_heif
    except ImportError:
        return False
    pillow_heif.register_heif_opener(decode_threads=1, thumbnails=False, depth_images=False, aux_images=False)
    return True


def _read_webp_size(data: bytes) -> tuple[int, int] | None:
    """Return the canvas size (RFC 9649), or None if `data` is not a WebP."""
    if data[:4] != b"RIFF" or data[8:12] != b"WEBP" or len(data) < 30:
        return None
    match data[12:16]:
        case b"VP8X":
            return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
        case b"VP8L":
            bits = int.from_bytes(data[21:25], "little")
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"VP8 ":
            width, height = struct.unpack_from("<HH", data, 26)
            return width & 0x3FFF, height & 0x3FFF
    return None


def _select_profile(image: ImageFile.ImageFile, data: bytes) -> cost.CostProfile:
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        if image.mode == "CMYK":
            return cost.CMYK_JPEG
        has_one_scan = image.mode == "L" or not any(start in data for start in _PARTIAL_SCAN_STARTS)
        return cost.BASELINE_JPEG if has_one_scan and not image.info.get("progressive") else cost.MULTI_SCAN_JPEG
    if image.format == "HEIF":
        # libheif converts these through full-size 16-bit planes. Phones write 4:2:0, which it converts directly.
        is_high_depth = image.info.get("bit_depth", 8) > 8 and image.info.get("chroma") != 420
        return cost.HIGH_DEPTH_HEIC if is_high_depth or image.has_transparency_data else cost.HEIC
    if profile := {"AVIF": cost.AVIF, "WEBP": cost.WEBP, "JPEG2000": cost.JPEG_2000}.get(image.format or ""):
        return profile
    if any(tile.codec_name in _PYTHON_CODECS for tile in image.tile[:1]):
        return cost.PYTHON_CODEC
    is_high_depth = image.mode not in ("1", "L", "P", "RGB") or any(";16" in str(tile.args) for tile in image.tile[:1])
    return cost.HIGH_DEPTH_RASTER if is_high_depth or image.has_transparency_data else cost.RASTER


def _validate_jpeg_scans(image: Image.Image, data: bytes) -> None:
    max_scan_count = min(_MAX_JPEG_SCANS, _MAX_JPEG_SCAN_PIXELS // (image.width * image.height))
    if data.count(_START_OF_SCAN) > max_scan_count:
        raise UnreadableImage(f"The JPEG image has over {max_scan_count} scans. Save it again.")


def _validate_tiff_tiles(image: TiffImagePlugin.TiffImageFile) -> None:
    tags = image.tag_v2
    width, height = tags.get(TiffImagePlugin.TILEWIDTH, 1), tags.get(TiffImagePlugin.TILELENGTH, 1)
    if not isinstance(width, int) or not isinstance(height, int):
        raise UnreadableImage("The TIFF image's tile size is damaged.")
    if width * height > max(2 * image.width * image.height, _MIN_TIFF_TILE_LIMIT):
        raise ImageTooLarge(f"The TIFF image's tiles are {width}x{height}, larger than the image. Save it again.")
    offsets = tags.get(TiffImagePlugin.TILEOFFSETS) or tags.get(TiffImagePlugin.STRIPOFFSETS)
    if isinstance(offsets, tuple | bytes) and len(offsets) > _MAX_TIFF_TILES:
        raise ImageTooLarge(f"The TIFF image has over {_MAX_TIFF_TILES:,} tiles or strips. Save it again.")


def _validate_jpeg_2000_tiles(data: bytes) -> None:
    """Check the codestream's own size, which the decoder uses whatever the container declares."""
    offset = data.find(_JPEG_2000_SIZE_MARKER)
    fields = data[offset + 8 : offset + 40]
    if offset < 0 or len(fields) < 32:
        raise UnreadableImage("The JPEG2000 image is damaged or truncated.")
    right, bottom, left, top, tile_width, tile_height, tile_left, tile_top = struct.unpack(">8I", fields)
    cost.JPEG_2000.validate_size(right - left, bottom - top)
    column_count = math.ceil((right - tile_left) / max(tile_width, 1))
    if column_count * math.ceil((bottom - tile_top) / max(tile_height, 1)) > _MAX_JPEG_2000_TILES:
        raise ImageTooLarge(f"The JPEG 2000 image has over {_MAX_JPEG_2000_TILES:,} tiles. Save it with larger ones.")
