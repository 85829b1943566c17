import io

import numpy as np
import pytest
from PIL import Image

from mien.imaging.crop import EYE_DISTANCE, EYE_ROW, SIZE, Crop, CropGeometry

GEOMETRY = CropGeometry(100, 120, eye_distance=36.0, eye_row=40.0)


def create_eye_marker_crop():
    """Return a crop with a red spot on the left eye and a green one on the right."""
    y, x = np.mgrid[:SIZE, :SIZE]
    pixels = np.zeros((SIZE, SIZE, 3), np.uint8)
    for channel, side in enumerate((-1, 1)):
        pixels[..., channel] = 255 * np.exp(
            -((x - (SIZE - 1 + side * EYE_DISTANCE) / 2) ** 2 + (y - EYE_ROW) ** 2) / 18
        )
    return Crop(pixels, roll=-7.25)


def compute_centroid(plane):
    y, x = np.indices(plane.shape)
    return np.average(x + 1j * y, weights=plane)


def test_extract_rgb_places_eyes_as_geometry_specifies():
    pixels = create_eye_marker_crop().extract_rgb(GEOMETRY)
    assert pixels.shape == (120, 100, 3)
    assert compute_centroid(pixels[..., 0]) == pytest.approx(31.5 + 40j, abs=0.1)
    assert compute_centroid(pixels[..., 1]) == pytest.approx(67.5 + 40j, abs=0.1)


def test_extract_gray_lowers_right_eye_with_positive_roll():
    pixels = Crop(create_eye_marker_crop().pixels[..., 1].copy()).extract_gray(GEOMETRY, roll=30)
    assert compute_centroid(pixels) == pytest.approx(49.5 + 40j + 18 * np.exp(1j * np.pi / 6), abs=0.1)


def test_crop_extracts_gray_and_rgb_from_either_mode():
    gray_crop = Crop(np.asarray(Image.fromarray(create_eye_marker_crop().pixels).convert("L")))
    assert (
        np.abs(gray_crop.extract_gray(GEOMETRY).astype(int) - create_eye_marker_crop().extract_gray(GEOMETRY)).max()
        <= 1
    )
    assert (gray_crop.extract_rgb(GEOMETRY) == gray_crop.extract_gray(GEOMETRY)[..., None]).all()


@pytest.mark.parametrize("channels", [slice(None), 0])
def test_jpeg_round_trip_preserves_pixels_and_roll(channels):
    crop = Crop(create_eye_marker_crop().pixels[..., channels], roll=-7.25)
    decoded = Crop.from_jpeg(crop.to_jpeg())
    assert decoded.roll == -7.25
    assert np.abs(decoded.pixels.astype(int) - crop.pixels).mean() < 0.5


def test_from_jpeg_raises_for_wrong_size():
    file = io.BytesIO()
    Image.new("L", (SIZE, SIZE + 1)).save(file, "JPEG", comment="0")
    with pytest.raises(ValueError, match="192 pixels square"):
        Crop.from_jpeg(file.getvalue())
