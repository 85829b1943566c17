import weakref
from itertools import combinations

import numpy as np
import pytest

from mien.engines.mslbp.engine import Mslbp
from mien.engines.mslbp.region_contrast import measure_region_contrast
from mien.engines.serialization import deserialize_model, serialize_model
from mien.engines.shared_condition import measure_shared_condition, select_threshold
from mien.imaging.crop import SIZE, Crop
from mien.matching.calibration import Capture, ThresholdCalibrator, compute_shared_condition

MODEL = Mslbp().load_starter_model()
CALIBRATOR = ThresholdCalibrator(Mslbp.starter_prior, MODEL.condition_sensitivity)
FOREHEAD, CHIN = np.s_[:74], np.s_[142:]


def compute_threshold(shared_condition):
    return CALIBRATOR.compute_verification_threshold(0.001, 1, shared_condition)


def copy_region(source, target, region):
    pixels = target.gray_pixels.copy()
    pixels[region] = source.gray_pixels[region]
    return Crop(pixels)


@pytest.mark.parametrize("region", [FOREHEAD, CHIN])
def test_region_contrast_is_high_for_strangers_who_share_a_region(portrait_crops, region):
    pairs = list(combinations(portrait_crops[:8], 2))
    assert np.median([measure_region_contrast(*pair) for pair in pairs]) < 0.1
    assert (
        np.median([measure_region_contrast(first, copy_region(first, second, region)) for first, second in pairs]) > 0.3
    )


def test_region_contrast_of_identical_crops_is_zero(portrait_crops):
    for crop in portrait_crops[0], Crop(np.zeros((SIZE, SIZE), np.uint8)):
        assert measure_region_contrast(crop, crop) == pytest.approx(0, abs=1e-5)


def test_region_contrast_is_ignored_if_one_face_has_eyeglasses(portrait_crops):
    first = Capture(portrait_crops[0], 0.02)
    crop = copy_region(*portrait_crops[:2], FOREHEAD)
    assert measure_shared_condition(MODEL, first, Capture(crop, 0.02)) == 0.27
    assert measure_shared_condition(MODEL, first, Capture(crop, 0.14)) == compute_shared_condition(0.02, 0.14)
    assert measure_shared_condition(MODEL, first, Capture(crop, 0.33)) == 0.27


def test_region_contrast_is_not_counted_again_for_a_condition_that_both_faces_have(portrait_crops):
    pairs = [pair for pair in combinations(portrait_crops[:12], 2) if 0.16 < measure_region_contrast(*pair) < 0.3]
    assert pairs
    for pair in pairs:
        assert measure_shared_condition(MODEL, *(Capture(crop, 0.02) for crop in pair)) > 0.15
        assert measure_shared_condition(MODEL, *(Capture(crop, 0.15) for crop in pair)) == pytest.approx(0.15)


@pytest.mark.parametrize("shares_forehead", [False, True])
@pytest.mark.parametrize(("probe_score", "reference_score"), [(0, 0), (0.05, 0.1), (0.05, 1), (0.4, 1)])
def test_select_threshold_decides_as_the_exact_threshold_does_and_rarely_loads_the_reference(
    portrait_crops, shares_forehead, probe_score, reference_score
):
    probe = Capture(portrait_crops[0], probe_score)
    reference = Capture(
        copy_region(*portrait_crops[:2], FOREHEAD) if shares_forehead else portrait_crops[1], reference_score
    )

    def load_reference():
        loaded_distances.append(distance)
        return reference

    exact, loaded_distances = compute_threshold(measure_shared_condition(MODEL, probe, reference)), []
    for distance in np.linspace(0, 1, 101):
        threshold = select_threshold(MODEL, compute_threshold, distance, probe, load_reference)
        assert (distance <= threshold) == (distance <= exact)
    assert 0 < len(loaded_distances) < (20 if probe_score < 0.1 else 40)


def test_select_threshold_refuses_a_borderline_match_whose_reference_cannot_be_loaded(portrait_crops):
    distance = compute_threshold(0.1)
    assert select_threshold(MODEL, compute_threshold, distance, Capture(portrait_crops[0], 0), lambda: None) < distance


def test_region_contrast_reuses_the_coordinates_of_an_encoded_crop_until_it_is_freed(portrait_crops):
    model = Mslbp().load_model(deserialize_model(serialize_model("mslbp", MODEL.to_arrays())).arrays)
    crop = Crop(portrait_crops[0].pixels)
    model.encode([crop])
    coordinates = weakref.ref(model.analyze_crop(crop).coordinates)
    assert MODEL.analyze_crop(crop).coordinates is coordinates()
    del crop
    assert coordinates() is None
