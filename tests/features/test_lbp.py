import math

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from mien.features.lbp import compute_lbp_codes


def test_lbp_bits_run_counterclockwise_from_the_right():
    image = np.array([[0, 9, 0], [1, 5, 5], [0, 4, 0]], np.uint8)
    assert compute_lbp_codes(image, 1, point_count=4).tolist() == [[0b0011]]


@pytest.mark.parametrize("intensity", [0, 77, 255])
def test_lbp_bit_is_set_on_a_tie(intensity):
    assert (compute_lbp_codes(np.full((12, 12), intensity, np.uint8), 3) == 255).all()


@pytest.mark.parametrize(("radius_x", "radius_y", "point_count"), [(1, 1, 8), (4, 4, 8), (3, 1, 8), (1.5, 2.5, 6)])
def test_lbp_codes_match_reference_interpolation(radius_x, radius_y, point_count):
    image = np.random.default_rng(0).integers(0, 256, (31, 47), np.uint8)
    left, top = math.ceil(radius_x), math.ceil(radius_y)
    rows, columns = np.mgrid[top : 31 - top, left : 47 - left]
    codes = compute_lbp_codes(image, radius_x, radius_y, point_count)
    assert codes.shape == rows.shape
    for point in range(point_count):
        angle = 2 * math.pi * point / point_count
        coordinates = [rows - radius_y * math.sin(angle), columns + radius_x * math.cos(angle)]
        difference = map_coordinates(image.astype(float), coordinates, order=1, mode="nearest") - image[rows, columns]
        is_unambiguous = abs(difference) > 1.5  # The kernel rounds its weights to 1/256.
        assert is_unambiguous.mean() > 0.95
        assert ((codes >> point & 1) == (difference > 0))[is_unambiguous].all()


@pytest.mark.parametrize(("radius", "point_count"), [(0, 8), (5, 8), (1, 9), (1, 0)])
def test_lbp_raises_for_an_invalid_neighborhood(radius, point_count):
    with pytest.raises(ValueError, match="expected 1 to 8 points"):
        compute_lbp_codes(np.zeros((10, 10), np.uint8), radius, point_count=point_count)
