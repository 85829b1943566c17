import numpy as np
import pytest

from mien.imaging.crop import Crop
from mien.training.lens_distortion import distort_crop, train_lens_distortion_network
from mien.vision.lens_distortion import LensDistortion, estimate_lens_distortion


@pytest.mark.parametrize("expected", [(0, 0), (0.25, 0), (0, 0.2), (0, -0.2)])
def test_shipped_network_estimates_distortion_of_unseen_faces(portrait_crops, expected):
    distorted = [Crop(distort_crop(crop.gray_pixels, LensDistortion(*expected), 0.4j)) for crop in portrait_crops]
    estimates = np.median([estimate_lens_distortion(crop) for crop in distorted], axis=0)
    assert estimates == pytest.approx(expected, abs=0.09)


def test_training_returns_network_with_one_output_per_coefficient(portrait_crops):
    network = train_lens_distortion_network(portrait_crops * 4, 1, print)
    assert [layer.shape[1] for layer in network.layers] == [64, 32, 2]
