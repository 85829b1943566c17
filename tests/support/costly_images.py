"""Small files whose headers or structure make them costly to read."""

import struct
import zlib

from PIL import Image

from tests.support.images import encode_image


def build_png_chunk(chunk_type, body=b""):
    return struct.pack(">I", len(body)) + chunk_type + body + struct.pack(">I", zlib.crc32(chunk_type + body))


def build_png_header(width, height, bit_depth=8, color_type=2, interlace=0):
    """A PNG with no pixel data."""
    fields = struct.pack(">IIBBBBB", width, height, bit_depth, color_type, 0, 0, interlace)
    return b"\x89PNG\r\n\x1a\n" + build_png_chunk(b"IHDR", fields) + build_png_chunk(b"IDAT")


def build_png_of_empty_chunks():
    """24 MB of chunks, each of which Pillow parses in Python."""
    data = encode_image(Image.new("L", (64, 64)), "PNG")
    return data[:33] + build_png_chunk(b"prVt") * 2_000_000 + data[33:]


def build_flat_webp(width, height):
    """A valid lossless WebP of one color. Its pixels take no bits, so only the size field depends on the size."""
    data = encode_image(Image.new("RGB", (16, 16)), "WEBP", lossless=True)
    return data[:21] + struct.pack("<I", (width - 1) | (height - 1) << 14) + data[25:]


def build_jpeg_header(width, height, mode="RGB", **options):
    data = encode_image(Image.new(mode, (64, 64)), "JPEG", **options)
    offset = data.index(b"\xff\xc2" if options.get("progressive") else b"\xff\xc0") + 5
    return data[:offset] + struct.pack(">HH", height, width) + data[offset + 4 :]


def build_jpeg_2000_header(width, height, tile_side=None, *, container=False):
    """With `container`, the JP2 box still declares 64x64."""
    data = encode_image(Image.new("RGB", (64, 64)), "JPEG2000", no_jp2=not container)
    offset = data.index(b"\xff\x4f\xff\x51") + 8
    fields = struct.pack(">6I", width, height, 0, 0, tile_side or width, tile_side or height)
    return data[:offset] + fields + data[offset + len(fields) :]


def replace_declared_size(data, width, height):
    """Change the size in an AVIF's or a HEIC's `ispe` box, and leave the coded frame as it is."""
    offset = data.index(b"ispe") + 8
    return data[:offset] + struct.pack(">II", width, height) + data[offset + 8 :]


def build_tiff(tags, padding_bytes=0):
    """`tags` maps each tag to a LONG, or to its type, count and offset."""
    entries = [(tag, *(value if isinstance(value, tuple) else (4, 1, value))) for tag, value in sorted(tags.items())]
    directory = struct.pack("<H", len(entries)) + b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return b"II*\0" + struct.pack("<I", 8) + directory + bytes(4 + padding_bytes)


def build_gray_tiff(width, height, tags, padding_bytes=0):
    return build_tiff({256: width, 257: height, 258: 8, 259: 8, 262: 1, **tags}, padding_bytes)


def build_tiff_of_many_strips():
    """8 MB that is the offsets of eight million uncompressed strips. Pillow builds an object for each."""
    return build_gray_tiff(64, 64, {259: 1, 273: (1, 2**23, 0), 278: 1, 279: 8}, 2**23)


def build_bmp_header(width, height, *, is_run_length=False):
    data = bytearray(encode_image(Image.new("L", (8, 8)), "BMP"))
    struct.pack_into("<ii", data, 18, width, height)
    struct.pack_into("<I", data, 30, is_run_length)
    return bytes(data)
