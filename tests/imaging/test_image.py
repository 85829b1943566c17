import struct
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from mien.errors import ImageTooLarge, UnreadableImage
from mien.imaging import decoding, jpeg
from mien.imaging.decoder import header
from mien.imaging.image import LazyImage
from tests.support.vision import encode_pixels

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL", "ignore::PIL.Image.DecompressionBombWarning")
FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000"]


@pytest.fixture(scope="module")
def scene(astronaut):
    return astronaut.crop((130, 30, 322, 190))


def decode_pixels(data, **options):
    image = LazyImage(data, **options)
    image.load()
    return image.pyramid.warp_region(0, 1, image.width, image.height)


def assert_decodes_to(data, expected):
    assert np.abs(decode_pixels(data).astype(int) - np.asarray(expected.convert("L"))).mean() < 4


def build_png_with_declared_size(width, height):
    """Return a 1x1 PNG whose header declares this size."""
    data = encode_pixels(Image.new("1", (1, 1)))
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize("file_format", FORMATS)
def test_load_decodes_every_format(scene, file_format):
    assert_decodes_to(encode_pixels(scene, file_format), scene)


@pytest.mark.parametrize(("mode", "file_format"), [("CMYK", "JPEG"), ("RGBA", "PNG"), ("LA", "PNG"), ("F", "TIFF")])
def test_load_decodes_every_mode(scene, mode, file_format):
    assert_decodes_to(encode_pixels(scene.convert(mode), file_format), scene)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "PPM"])
@pytest.mark.parametrize("gain", [16, 257])
def test_load_rescales_high_depth_grayscale(scene, file_format, gain):
    assert_decodes_to(encode_pixels(np.asarray(scene.convert("L"), np.uint16) * gain, file_format), scene)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_load_applies_every_exif_orientation(scene, file_format, orientation):
    gray = np.asarray(scene.convert("L"))
    stored = [
        gray,
        gray[:, ::-1],
        gray[::-1, ::-1],
        gray[::-1],
        gray.T,
        gray.T[::-1],
        gray.T[::-1, ::-1],
        gray.T[:, ::-1],
    ][orientation - 1]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert_decodes_to(encode_pixels(stored, file_format, exif=exif.tobytes()), scene)


def test_load_ignores_corrupt_metadata(scene):
    assert_decodes_to(encode_pixels(scene, "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f"), scene)


def test_load_discards_color_of_transparent_pixels():
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 4), np.uint8)
    pixels[..., 3] = 0
    assert np.ptp(decode_pixels(encode_pixels(pixels), color=True)) == 0


def test_load_keeps_color_only_when_requested_and_present(scene):
    assert (decode_pixels(encode_pixels(scene), color=True) == np.asarray(scene)).all()
    assert (
        decode_pixels(encode_pixels(scene)).ndim
        == decode_pixels(encode_pixels(scene.convert("L")), color=True).ndim
        == 2
    )


def test_lazy_image_stays_downscaled_until_resolution_is_required():
    image = LazyImage(encode_pixels(Image.new("L", (2601, 1301)), "JPEG"))
    image.load()
    assert (image.width, image.height, image.pixel_count, image.gray_pyramid.reduction) == (2601, 1301, 2601 * 1301, 8)
    image.ensure_resolution(2.5)
    image.load()
    assert (image.width, image.height, image.gray_pyramid.reduction) == (2601, 1301, 2)


@pytest.mark.parametrize("size", [(12_000, 10_001), (30_000, 30_000), (1, 70_000)])
def test_lazy_image_rejects_oversized_image_from_header(size):
    with pytest.raises(ImageTooLarge, match="64 megapixels"):
        LazyImage(build_png_with_declared_size(*size))


def test_lazy_image_accepts_size_at_limit():
    assert LazyImage(build_png_with_declared_size(8000, 8000)).pixel_count == 64_000_000


@pytest.mark.parametrize(("data", "expected_message"), [(b"", "empty"), (b"<!doctype html>", "not an image")])
def test_lazy_image_reports_cause_for_non_image(data, expected_message):
    with pytest.raises(UnreadableImage, match=expected_message):
        LazyImage(data)


@pytest.mark.parametrize("file_format", FORMATS)
def test_load_raises_for_truncated_file(scene, file_format):
    data = encode_pixels(scene, file_format)
    with pytest.raises(UnreadableImage, match="damaged"):
        decode_pixels(data[: len(data) // 2])


JPEG_VARIANTS = pytest.mark.parametrize(
    ("mode", "options"),
    [("RGB", {}), ("L", {}), ("CMYK", {}), ("RGB", {"progressive": True}), ("RGB", {"restart_marker_rows": 1})],
)


@JPEG_VARIANTS
@pytest.mark.parametrize("removed_byte_count", [1, 2])
def test_load_decodes_jpeg_without_end_marker(scene, mode, options, removed_byte_count):
    data = encode_pixels(scene.convert(mode), "JPEG", **options)
    assert np.array_equal(decode_pixels(data[:-removed_byte_count]), decode_pixels(data))


@JPEG_VARIANTS
@pytest.mark.parametrize("removed_byte_count", [12, 200])
def test_load_raises_for_jpeg_with_incomplete_last_scan(scene, mode, options, removed_byte_count):
    data = encode_pixels(scene.convert(mode), "JPEG", **options)
    with pytest.raises(UnreadableImage, match="truncated"):
        decode_pixels(data[:-removed_byte_count])


def test_lazy_image_rejects_progressive_jpeg_with_excess_scans(scene):
    data = encode_pixels(scene, "JPEG", progressive=True)
    assert_decodes_to(data, scene)
    with pytest.raises(UnreadableImage, match="scans"):
        LazyImage(data[:-2] + data[data.rindex(b"\xff\xda") : -2] * 300 + data[-2:])


def test_lazy_image_rejects_sequential_jpeg_with_excess_scans(scene):
    data = encode_pixels(scene, "JPEG")
    single_component_scan = b"\xff\xda\0\x08\x01\x01\0\0\x3f\0"
    with pytest.raises(UnreadableImage, match="scans"):
        LazyImage(data[: data.index(b"\xff\xda")] + single_component_scan * 300 + data[-2:])


@pytest.mark.parametrize("reduction", [1, 2, 3, 5, 12])
@pytest.mark.parametrize("color", [False, True])
@pytest.mark.parametrize(("mode", "subsampling"), [("L", 0), ("RGB", 0), ("RGB", 1), ("RGB", 2)])
def test_baseline_jpeg_pixels_match_pillow(astronaut, monkeypatch, mode, subsampling, color, reduction):
    data = encode_pixels(astronaut.crop((0, 0, 501, 67)).convert(mode), "JPEG", subsampling=subsampling)
    assert jpeg.read_baseline_header(data)
    actual = decoding.EncodedImage(data).decode(color, reduction)
    monkeypatch.setattr(jpeg, "read_baseline_header", lambda data: None)
    expected = decoding.EncodedImage(data).decode(color, reduction)
    assert actual[1:] == expected[1:]
    assert np.array_equal(actual.pixels, expected.pixels)


@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xd9"])
def test_load_ignores_extraneous_bytes_before_marker(scene, marker):
    assert_decodes_to(encode_pixels(scene, "JPEG").replace(marker, b"\x01" * 40 + marker), scene)


def test_load_applies_xmp_orientation_after_comment_segment(scene):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="3"/></x:xmpmeta>'
    data = encode_pixels(scene.rotate(180), "JPEG", xmp=xmp)
    assert_decodes_to(data[:2] + b"\xff\xfe\0\x07\xff\xda\0\x0c\x03" + data[2:], scene)


def test_load_decodes_heic_with_extra_installed(scene):
    heif = pytest.importorskip("pillow_heif")
    heif.register_heif_opener()
    assert_decodes_to(encode_pixels(scene, "HEIF", quality=90), scene)


def test_read_header_names_heic_extra_when_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    monkeypatch.setattr(header, "_register_heic", header._register_heic.__wrapped__)
    with pytest.raises(UnreadableImage, match="heic extra"):
        header.read_header(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")


@pytest.mark.parametrize("file_format", FORMATS)
@given(mutations=st.dictionaries(st.integers(0, 299), st.integers(0, 255), min_size=1, max_size=4))
def test_load_decodes_or_raises_image_error_for_any_corruption(scene, file_format, mutations):
    data = bytearray(encode_pixels(scene.reduce(2 if file_format == "JPEG" else 8), file_format))
    for offset, value in mutations.items():
        data[offset % len(data)] = value
    try:
        image = LazyImage(bytes(data))
        if image.pixel_count < 10**6:
            image.load()
            assert image.width * image.height == image.pixel_count
    except (UnreadableImage, ImageTooLarge) as error:
        assert "image" in error.detail
