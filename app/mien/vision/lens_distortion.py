"""The distortion that a wide-angle lens gives a face at close range, regressed from a crop's HOG features."""

from pathlib import Path
from typing import NamedTuple

from mien.arrays import FloatArray
from mien.features.gradient_histograms import PATCH_SIZE, compute_gradient_histograms
from mien.imaging.crop import STORED_CROP_GEOMETRY, Crop, CropGeometry
from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform
from mien.inference.perceptron import load_cached_perceptron

WEIGHTS_PATH = Path(__file__).with_name("lens_distortion.npz")
CROP_TRANSFORM = SimilarityTransform(STORED_CROP_GEOMETRY.between_eyes, STORED_CROP_GEOMETRY.eye_distance)
_INPUT_GEOMETRY = CropGeometry(PATCH_SIZE, PATCH_SIZE, eye_distance=20.0, eye_row=16.0)


class LensDistortion(NamedTuple):
    """Coefficients for coordinates in eye distances."""

    radial: float  # The scene's radius is `r * (1 + radial * r**2)`. Barrel distortion is positive.
    keystone: float  # The scene's point is `(x, y) / (1 + keystone * y)`. A camera below the face is positive.


def estimate_lens_distortion(crop: Crop) -> LensDistortion:
    return LensDistortion(*load_cached_perceptron(WEIGHTS_PATH).compute_outputs(extract_crop_features(crop)).tolist())


def extract_crop_features(crop: Crop) -> FloatArray:
    return compute_gradient_histograms(Pyramid(crop.gray_pixels).warp_face(CROP_TRANSFORM, _INPUT_GEOMETRY))
