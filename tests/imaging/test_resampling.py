import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mien.imaging.resampling import downsample_2x, warp_bilinear

SIDES, CHANNEL_COUNTS = st.integers(1, 70), st.sampled_from([1, 3])


def generate_noise(width, height, channel_count):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, channel_count), np.uint8)
    pixels.setflags(write=False)
    return pixels


def compute_reference_warp(pixels, origin, step, width, height, has_black_border):
    """OpenCV 4's bilinear warp: positions are summed in 1/1024 pixel, then rounded to 1/32 pixel."""
    y, x = np.indices((height, width))

    def split_position(row_term, column_term):
        position = np.rint(row_term * 1024).astype(int) + np.rint(column_term * 1024).astype(int)
        return np.divmod((position + 16) // 32, 32)

    left, x_fraction = split_position(origin.real - step.imag * y, step.real * x)
    top, y_fraction = split_position(origin.imag + step.real * y, step.imag * x)
    padded = np.pad(pixels, ((1, 1), (1, 1), (0, 0)), "constant" if has_black_border else "edge")
    total = 0
    for row, row_weight in ((top, 32 - y_fraction), (top + 1, y_fraction)):
        for column, column_weight in ((left, 32 - x_fraction), (left + 1, x_fraction)):
            values = padded[np.clip(row + 1, 0, padded.shape[0] - 1), np.clip(column + 1, 0, padded.shape[1] - 1)]
            total += values * (row_weight * column_weight)[..., None]
    return (total + 512) // 1024


@given(SIDES, SIDES, CHANNEL_COUNTS)
def test_downsample_2x_matches_opencv(width, height, channel_count):
    pixels = generate_noise(2 * width + 1, 2 * height + 1, channel_count)
    expected = cv2.resize(pixels[:-1, :-1], (width, height), interpolation=cv2.INTER_AREA)
    assert np.array_equal(downsample_2x(pixels.reshape(len(pixels), -1), channel_count), expected.reshape(height, -1))


@given(
    SIDES,
    SIDES,
    CHANNEL_COUNTS,
    st.complex_numbers(max_magnitude=80),
    st.complex_numbers(max_magnitude=3) | st.floats(-3, 3).map(complex),
    st.booleans(),
)
def test_warp_bilinear_matches_fixed_point_reference(width, height, channel_count, origin, step, has_black_border):
    pixels = generate_noise(width, height, channel_count)
    expected = compute_reference_warp(pixels, origin, step, 45, 23, has_black_border)
    actual = warp_bilinear(pixels.reshape(height, -1), channel_count, origin, step, 45, 23, has_black_border)
    assert np.array_equal(actual, expected.reshape(23, -1))


@given(st.complex_numbers(), st.complex_numbers() | st.floats().map(complex))
def test_warp_bilinear_reads_in_bounds_for_any_coordinates(origin, step):
    bordered = np.zeros((9, 5), np.uint8)
    bordered[3:6] = 200
    bordered.setflags(write=False)
    assert (warp_bilinear(bordered[3:6], 1, origin, step, 20, 20, False) == 200).all()


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize(("width", "height"), [(1, 1), (1, 9), (9, 1), (2, 2), (9, 9)])
def test_warp_bilinear_matches_reference_on_rows_that_reach_the_border(width, height, channel_count):
    pixels, step = generate_noise(width, height, channel_count), 1 + 1e-3j
    for offset in np.arange(-40, 70) / 64:
        expected = compute_reference_warp(pixels, offset * (1 + 1j), step, 8, 9, True)
        actual = warp_bilinear(pixels.reshape(height, -1), channel_count, offset * (1 + 1j), step, 8, 9, True)
        assert np.array_equal(actual, expected.reshape(9, -1))
