import numpy as np
import pytest

from mien.engines.mslbp.descriptor import REGION_HEIGHT, REGION_LEFT, REGION_TOP, REGION_WIDTH, compute_descriptor
from mien.engines.mslbp.engine import Mslbp
from mien.engines.mslbp.pose_correction import compute_pose_features, warp_region
from mien.imaging.crop import SIZE, Crop
from mien.training.capture_conditions import build_warp_terms

REGION = np.s_[REGION_TOP : REGION_TOP + REGION_HEIGHT, REGION_LEFT : REGION_LEFT + REGION_WIDTH]
PIXELS = np.random.default_rng(0).integers(0, 256, (SIZE, SIZE), np.uint8)
DEPTH_MAP = build_warp_terms()[-1][REGION].copy()


def warp_with_reference(pixels, coefficients):
    coordinates = np.indices((SIZE, SIZE))[::-1] + np.tensordot(coefficients, build_warp_terms(), 1)
    (left, top), (right, down) = np.divmod(np.rint(coordinates * 32).clip(0, (SIZE - 1) * 32 - 1).astype(int), 32)
    upper, lower = (pixels[row, left] * (32 - right) + pixels[row, left + 1] * right for row in (top, top + 1))
    return (upper * (32 - down) + lower * down + 512) // 1024


def test_zero_warp_keeps_the_descriptor():
    warped = warp_region(PIXELS, np.zeros((2, 4), np.float32), DEPTH_MAP)
    assert (compute_descriptor(Crop(warped)) == compute_descriptor(Crop(PIXELS))).all()


@pytest.mark.parametrize("coefficient_std", [1, 10, 100, 1e12])
def test_warp_matches_the_reference_also_outside_the_crop(coefficient_std):
    coefficients = np.random.default_rng(1).normal(0, coefficient_std, (2, 4)).astype(np.float32)
    is_equal = warp_region(PIXELS, coefficients, DEPTH_MAP) == warp_with_reference(PIXELS, coefficients)
    assert is_equal[REGION].mean() > 0.99  # A coordinate at a tie may round either way.


def test_correct_crop_applies_the_output_of_the_perceptron():
    pose = Mslbp().load_starter_model().pose_correction
    hidden = np.maximum(np.append(compute_pose_features(PIXELS), 1) @ pose.regressor.layers[0], 0)
    coefficients = (np.append(hidden, 1) @ pose.regressor.layers[1]).astype(np.float32).reshape(2, 4)
    assert (pose.correct_crop(Crop(PIXELS)).pixels == warp_region(PIXELS, coefficients, pose.depth_map)).mean() > 0.99
