"""The capture condition of a crop, regressed by multilayer perceptrons from its band energies."""

import math
from bisect import bisect
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from numba import njit

from mien.arrays import ByteArray, make_read_only
from mien.features.band_energies import compute_band_energies
from mien.imaging.crop import Crop
from mien.inference.perceptron import load_cached_perceptron
from mien.vision.lens_distortion import estimate_lens_distortion

WEIGHTS_PATH = Path(__file__).with_name("condition.npz")
ACCESSORY_WEIGHTS_PATH = Path(__file__).with_name("accessories.npz")
_KEYSTONE_WEIGHT = 0.6
# Piecewise linear. The estimate for an undistorted face is typically 0.025, and seldom over 0.08.
_SCORE_BY_DISTORTION = (0.025, 0.08, 0.13, 0.3), (0, 0.07, 0.22, 0.36)
# Keystone alone, as from a camera below the face, makes strangers more alike to SFace than that score allows for.
# The network underestimates a small positive keystone by a third.
_SCORE_BY_KEYSTONE = (-0.28, -0.2, -0.06, 0.035, 0.055, 0.1, 0.2, 0.28), (0.43, 0.3, 0, 0, 0.1, 0.18, 0.33, 0.47)
_SCORE_BY_FLAT_FRACTION = (0.3, 0.55), (0, 0.25)  # A clean face has under 0.03.
# 95% of news photos have under 0.06. For objects unlike the training set's, the estimate is too low by up to half.
_SCORE_BY_ACCESSORY_SIMILARITY = (0, 0.06, 0.12, 0.4), (0, 0.06, 0.3, 0.45)


class CaptureCondition(NamedTuple):
    # How alike LBP finds two people who are both captured like this: about 0.02 if clean, 0.15 with eyeglasses.
    score: float
    mask: float  # The probability of a face mask.
    dark_lenses: float  # The probability of sunglasses.
    detail_size: float  # The size of the finest real detail, in eye distances. Noise and enlargement add no detail.
    pixel_size: float  # The part of `detail_size` that is due to enlargement.


def assess_condition(crop: Crop) -> CaptureCondition:
    features = compute_band_energies(make_read_only(crop.gray_pixels))
    outputs = load_cached_perceptron(WEIGHTS_PATH).compute_outputs(features).tolist()
    # A lens that distorts two faces alike makes them similar to every engine, but barely changes the band energies.
    radial, keystone = estimate_lens_distortion(crop)
    distortion = math.hypot(max(radial, 0), _KEYSTONE_WEIGHT * keystone)
    # Compression reduces a dark face to a few uniform blocks, whose edges the network takes for detail.
    flat_fraction = compute_flat_fraction(make_read_only(crop.inner_face))
    # A helmet or a strap that two faces share can make them more alike than anything that the first network knows.
    accessory_similarity = load_cached_perceptron(ACCESSORY_WEIGHTS_PATH).compute_outputs(features).item()
    outputs[0] = max(
        outputs[0],
        _interpolate_score(accessory_similarity, *_SCORE_BY_ACCESSORY_SIMILARITY),
        _interpolate_score(distortion, *_SCORE_BY_DISTORTION),
        _interpolate_score(keystone, *_SCORE_BY_KEYSTONE),
        _interpolate_score(flat_fraction, *_SCORE_BY_FLAT_FRACTION),
    )
    return CaptureCondition(*(min(max(output, 0), 1) for output in outputs))


def _interpolate_score(value: float, knots: Sequence[float], scores: Sequence[float]) -> float:
    """As `np.interp`, whose overhead on one value exceeds the time of the network."""
    index = min(max(bisect(knots, value), 1), len(knots) - 1)
    fraction = min(max((value - knots[index - 1]) / (knots[index] - knots[index - 1]), 0), 1)
    return scores[index - 1] + fraction * (scores[index] - scores[index - 1])


@njit(cache=True)
def compute_flat_fraction(pixels: ByteArray) -> float:
    """Return the fraction of pixels that equal both the one two rows above and the one two columns to the left."""
    flat_count = 0
    for y in range(2, pixels.shape[0]):
        for x in range(2, pixels.shape[1]):
            flat_count += (pixels[y, x] == pixels[y - 2, x]) & (pixels[y, x] == pixels[y, x - 2])
    return flat_count / pixels[2:, 2:].size
