import cv2
import numpy as np
import pytest

from mien.engines.mslbp.descriptor import (
    BIN_COUNT,
    CELL_COUNT,
    compute_channels,
    compute_descriptor,
    compute_mean_histogram,
)
from mien.features.lbp import compute_lbp_codes
from mien.imaging.crop import SIZE, Crop, CropGeometry

DIRECTIONS = [(0, 1), (1, 0), (1, 1), (1, -1)]


@pytest.fixture
def crop(astronaut):
    return Crop(np.asarray(astronaut.crop((130, 20, 130 + SIZE, 20 + SIZE))))


def compute_reference_bin(code):
    uniform = [c for c in range(256) if sum((c >> n & 1) != (c >> (n + 1) % 8 & 1) for n in range(8)) <= 2]
    return uniform.index(code) if code in uniform else len(uniform)


def test_descriptor_matches_reference_histograms(crop):
    bins = np.array([compute_reference_bin(code) for code in range(256)])
    counts = np.zeros((2, 14, 6, 8, 59))
    for n, (channel, radius) in enumerate(zip(compute_channels(crop), (2, 5, 3, 3, 3, 3, 4, 4), strict=True)):
        for half, image in enumerate(np.split(channel, 2)):
            labels = bins[compute_lbp_codes(image, radius)][6 - radius :, 6 - radius :]
            for row, column in np.ndindex(14, 6):
                cell = labels[8 * row : 8 * row + 16, 8 * column : 8 * column + 16]
                counts[half, row, column, n] = np.bincount(cell.ravel(), minlength=59)
    assert compute_descriptor(crop) == pytest.approx(15 * np.sqrt(counts).reshape(2, CELL_COUNT, BIN_COUNT), abs=0.501)


def test_mean_histogram_matches_numpy_up_to_the_largest_values(crop):
    for descriptor in compute_descriptor(crop), np.full((2, CELL_COUNT, BIN_COUNT), 255, np.uint8):
        assert compute_mean_histogram(descriptor) == pytest.approx(descriptor.mean(axis=(0, 1)))


def test_channels_match_opencv_filters(crop):
    face = crop.extract_gray(CropGeometry(116, 132, eye_distance=48, eye_row=50))
    halves = np.concatenate([face[:, :68], face[:, ::-1][:, :68]])
    fine = cv2.GaussianBlur(255 * np.log1p(halves / 4) / np.log1p(255 / 4), (5, 5), 1)
    differences = [
        np.roll(fine, np.negative(direction), (0, 1)) - np.roll(fine, direction, (0, 1)) for direction in DIRECTIONS
    ]
    gradients = [np.floor(128 + 127 * difference / (abs(difference) + 6)) for difference in differences]
    magnitudes = [cv2.blur(abs(2 * gradient - 255), (3, 3)) for gradient in gradients[:2]]
    expected = np.rint([fine, cv2.GaussianBlur(fine, (5, 5), 1.2), *gradients, *magnitudes])
    errors = abs(compute_channels(crop) - expected)[:, 2:-2, 2:-2]
    assert errors.max() <= 1
    assert errors.mean() < 0.002
    assert abs(compute_channels(crop)[:2] - expected[:2]).max() <= 1  # The LBP of these channels reads the border.


def test_gradient_channels_are_directional():
    brighter_below = Crop(np.repeat(np.arange(SIZE, dtype=np.uint8)[:, None], SIZE, axis=1))
    gradient_x, gradient_y = compute_channels(brighter_below)[2:4, 10:100, 10:50]
    assert abs(gradient_x.astype(int) - 128).max() <= 1
    assert gradient_y.min() > 135


def test_descriptor_halves_swap_when_the_crop_is_mirrored(crop):
    mirrored = Crop(np.ascontiguousarray(crop.pixels[:, ::-1]))
    assert (compute_descriptor(mirrored)[::-1] == compute_descriptor(crop)).mean() > 0.97
