"""JPEG files that lack only their end-of-image (EOI) marker, as some cameras and MJPEG splitters write them."""

import simplejpeg

END_MARKER = b"\xff\xd9"
_START_MARKER, _SCAN_MARKER = b"\xff\xd8", b"\xff\xda"


def lacks_end_marker(data: bytes) -> bool:
    """Return whether `data` is a JPEG without EOI after its last scan. An EXIF thumbnail has an earlier EOI."""
    if not data.startswith(_START_MARKER) or data.endswith(END_MARKER):
        return False
    return data.rfind(END_MARKER) < data.rfind(_SCAN_MARKER)


def restore_end_marker(data: bytes) -> bytes:
    """Return `data` with EOI appended if nothing else is missing, and otherwise unchanged.

    Pillow would fill an incomplete scan with gray once it has EOI, so a strict decode at the smallest scale checks it.
    """
    if not lacks_end_marker(data):
        return data
    restored = data + END_MARKER
    try:
        color_space = "CMYK" if simplejpeg.decode_jpeg_header(restored)[2] in ("CMYK", "YCCK") else "GRAY"
        simplejpeg.decode_jpeg(restored, color_space, min_height=1, min_width=1, strict=True)
    except ValueError, KeyError:  # simplejpeg raises KeyError for an unknown chroma subsampling.
        return data
    return restored
