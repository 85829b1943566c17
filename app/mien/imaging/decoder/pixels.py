"""Decoding with Pillow to upright 8-bit pixels. Runs in a child process."""

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from mien.errors import UnreadableImage
from mien.imaging.decoder.header import open_image
from mien.imaging.jpeg_end_marker import restore_end_marker

_BACKGROUND_LEVEL = 128  # Replaces transparent pixels.
_ORIENTATION_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode_image(data: bytes, color: bool, reduction: int) -> tuple[Image.Image, int, tuple[int, int]]:
    """Return the upright image in mode L or RGB, the reduction applied, and the size of the upright original."""
    image: Image.Image = open_image(restore_end_marker(data))
    size, applied_reduction, image_format = image.size, 1, image.format
    try:
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            requested_size = (max(1, image.width // reduction), max(1, image.height // reduction))
            if draft := image.draft(None if color else "L", requested_size):
                applied_reduction = round(size[0] / draft[1][2])
            image.decodermaxblock = 2**20  # Fewer iterations in Python.
        image.load()
        if applied_reduction == 1:
            size = image.size  # A TIFF applies its orientation as it loads.
        transposition = _get_transposition(image)
        image = _convert_to_8_bits(image, "RGB" if color and Image.getmodebase(image.mode) != "L" else "L")
        upright = image if transposition is None else image.transpose(transposition)
    except MemoryError:
        raise
    except Exception as error:
        raise UnreadableImage(f"The {image_format} image is damaged or truncated.") from error
    return upright, applied_reduction, size if upright.size == image.size else (size[1], size[0])


def _get_transposition(image: Image.Image) -> Image.Transpose | None:
    try:
        return _ORIENTATION_TRANSPOSITIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Damaged metadata does not invalidate the pixels.
        return None


def _convert_to_8_bits(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Cameras store 10 to 16 bits in these, and no header gives the bit depth.
        levels = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
        levels /= max(float(levels.max()), 1e-6)
        levels *= 255
        return Image.fromarray(levels.clip(0, 255, out=levels).astype(np.uint8))
    if image.mode == "LAB":
        return image.getchannel("L")
    if image.has_transparency_data:
        layer = image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
        composite = Image.new(mode, image.size, (_BACKGROUND_LEVEL,) * len(mode))
        composite.paste(layer.convert(mode), mask=layer.getchannel("A"))
        return composite
    return image if image.mode == mode else image.convert(mode)
