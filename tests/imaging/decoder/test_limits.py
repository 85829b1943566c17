"""Limits on what an image may cost, and the child processes that enforce them."""

import io
import struct
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

from mien.errors import ImageTooLarge, UnreadableImage
from mien.imaging import jpeg
from mien.imaging.decoder import cost, pool
from mien.imaging.decoding import EncodedImage
from mien.imaging.image import LazyImage
from tests.support import costly_images
from tests.support.images import encode_image

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the limits need RLIMIT_AS and ITIMER_PROF")


def build_avif_header(width, height):
    return costly_images.replace_declared_size(encode_image(Image.new("RGB", (64, 64)), "AVIF"), width, height)


def build_gif_header(width, height):
    data = encode_image(Image.new("L", (8, 8)), "GIF")
    return data[:6] + struct.pack("<HH", width, height) + data[10:]


@pytest.mark.parametrize(
    ("build_header", "max_megapixels"),
    [
        pytest.param(costly_images.build_jpeg_header, 120, id="baseline JPEG"),
        pytest.param(lambda *size: costly_images.build_jpeg_header(*size, progressive=True), 64, id="progressive JPEG"),
        pytest.param(lambda *size: costly_images.build_jpeg_header(*size, "CMYK"), 36, id="CMYK JPEG"),
        pytest.param(costly_images.build_png_header, 64, id="PNG"),
        pytest.param(lambda *size: costly_images.build_png_header(*size, interlace=1), 64, id="interlaced PNG"),
        pytest.param(lambda *size: costly_images.build_png_header(*size, bit_depth=16), 36, id="16-bit PNG"),
        pytest.param(lambda *size: costly_images.build_png_header(*size, color_type=6), 36, id="PNG with alpha"),
        pytest.param(costly_images.build_flat_webp, 26, id="WebP"),
        pytest.param(build_avif_header, 51, id="AVIF"),
        pytest.param(costly_images.build_jpeg_2000_header, 13, id="JPEG 2000"),
        pytest.param(lambda *size: costly_images.build_gray_tiff(*size, {273: 8, 279: 8}), 64, id="TIFF"),
        pytest.param(build_gif_header, 64, id="GIF"),
        pytest.param(costly_images.build_bmp_header, 64, id="BMP"),
        pytest.param(lambda *size: costly_images.build_bmp_header(*size, is_run_length=True), 6, id="run-length BMP"),
        pytest.param(lambda *size: b"P6 %d %d 255 " % size, 64, id="PNM"),
        pytest.param(lambda *size: b"P3 %d %d 255 " % size, 6, id="ASCII PNM"),
        pytest.param(lambda *size: b"P6 %d %d 4095 " % size, 6, id="12-bit PNM"),
    ],
)
def test_encoded_image_accepts_size_at_limit_and_rejects_above(build_header, max_megapixels):
    height = 100 * max_megapixels
    assert 0 < EncodedImage(build_header(10_000, height)).memory_bytes <= cost.MAX_DECODE_BYTES
    with pytest.raises(ImageTooLarge, match=f" {max_megapixels} megapixels"):
        EncodedImage(build_header(10_000, height + 1))


@pytest.mark.parametrize(("chroma", "expected_bytes_per_pixel"), [(420, 12), (422, 21)])
def test_heic_cost_depends_on_chroma_at_10_bits(chroma, expected_bytes_per_pixel):
    encoded_file = io.BytesIO()
    pytest.importorskip("pillow_heif").encode("RGB;16", (64, 64), bytes(64 * 64 * 6), encoded_file, chroma=chroma)
    encoded_image = EncodedImage(encoded_file.getvalue())
    assert encoded_image.memory_bytes == 64 * 64 * expected_bytes_per_pixel
    assert encoded_image.decode(True, 1).pixels.shape == (64, 64, 3)


@pytest.mark.parametrize("options", [{"lossless": True}, {}, {"exif": b"Exif\0\0II*\0\x08\0\0\0\0\0"}])
def test_webp_size_is_read_from_each_header_variant(options):
    assert EncodedImage(encode_image(Image.new("RGB", (301, 17)), "WEBP", **options)).size == (301, 17)


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (costly_images.build_jpeg_2000_header(255, 255, tile_side=1), "4,096 tiles"),
        (costly_images.build_jpeg_2000_header(10_950, 10_950, container=True), "13 megapixels"),
        (costly_images.build_gray_tiff(64, 64, {322: 40_000, 323: 40_000, 324: 8, 325: 8}), "larger than the image"),
        (costly_images.build_gray_tiff(64, 64, {273: (4, 70_000, 0), 279: 8}, 280_000), "tiles or strips"),
    ],
    ids=range(4),
)
def test_encoded_image_rejects_costly_structure_from_header(data, expected_message):
    with pytest.raises(ImageTooLarge, match=expected_message):
        EncodedImage(data)


def test_jpeg_scan_limit_is_lower_for_large_image():
    data = costly_images.build_jpeg_header(8000, 8000, progressive=True)
    with pytest.raises(UnreadableImage, match="31 scans"):
        EncodedImage(data[:-2] + data[data.rindex(b"\xff\xda") : -2] * 30 + data[-2:])


@linux_only
@pytest.mark.parametrize(
    "build_image", [costly_images.build_tiff_of_many_strips, costly_images.build_png_of_empty_chunks]
)
def test_pool_rejects_costly_header_and_decodes_next_image(build_image):
    with pytest.raises(ImageTooLarge, match=r"CPU time|more memory"):
        EncodedImage(build_image())
    assert EncodedImage(encode_image(Image.new("L", (5, 3)), "PNG")).decode(False, 1).pixels.shape == (3, 5)


@linux_only
def test_decode_raises_when_frame_exceeds_declared_size():
    data = encode_image(Image.new("RGB", (6000, 6000)), "AVIF", speed=10, subsampling="4:4:4")
    with pytest.raises((ImageTooLarge, UnreadableImage)):
        EncodedImage(costly_images.replace_declared_size(data, 64, 64)).decode(True, 1)


def test_pool_replaces_worker_that_exited_while_idle():
    data = encode_image(Image.new("L", (5, 3)), "PNG")
    EncodedImage(data)
    for worker in pool._idle_workers:
        worker.kill()
        worker.wait()
    assert EncodedImage(data).size == (5, 3)


def test_lazy_image_decodes_at_most_half_size_for_jpeg_over_64_megapixels():
    image = LazyImage(encode_image(Image.new("L", (8200, 8000))))
    image.load()
    image.ensure_resolution(1)
    pyramid = image.gray_pyramid
    image.ensure_resolution(1)
    assert (image.width, pyramid.reduction, image.gray_pyramid is pyramid) == (8200, 2, True)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("orientation", range(10))
def test_baseline_jpeg_orientation_matches_pillow(astronaut, orientation, byte_order):
    exif = Image.Exif()
    exif.endian, exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = byte_order, "camera", orientation
    data = encode_image(astronaut.crop((0, 0, 201, 99)), exif=exif.tobytes())
    assert jpeg.read_baseline_header(data)
    actual, expected = EncodedImage(data).decode(True, 1), pool.decode_image(data, True, 1, 0)
    assert actual[1:] == expected[1:]
    assert np.array_equal(actual.pixels, expected.pixels)
