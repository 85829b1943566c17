import numpy as np
import pytest

from mien.imaging.crop import Crop
from mien.training.lens_distortion import distort_crop
from mien.vision.condition import assess_condition
from mien.vision.lens_distortion import LensDistortion


@pytest.mark.parametrize(("keystone", "min_score"), [(0.15, 0.14), (0.22, 0.27), (0.3, 0.35), (-0.22, 0.27)])
def test_keystone_scores_as_high_as_it_makes_strangers_alike_to_sface(portrait_crops, keystone, min_score):
    crops = [Crop(distort_crop(crop.gray_pixels, LensDistortion(0, keystone), 0.5j)) for crop in portrait_crops]
    assert np.median([assess_condition(crop).score for crop in crops]) >= min_score


def test_undistorted_faces_have_a_low_score(portrait_crops):
    assert np.median([assess_condition(crop).score for crop in portrait_crops]) < 0.05
