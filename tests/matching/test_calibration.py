"""Calibration on synthetic distances, whose true distribution is known."""

import numpy as np
import pytest

from mien.matching.calibration import (
    MIN_RANKED_COUNT,
    ConditionSensitivity,
    NonMatedDistribution,
    ThresholdCalibrator,
    compute_shared_condition,
    translate_threshold,
)

PRIOR = NonMatedDistribution(0.83, 0.11)
CALIBRATOR = ThresholdCalibrator(PRIOR, ConditionSensitivity())


def generate_rankings(means):
    """Return the ascending distances of 3000 non-mated probes to people whose squared distances have these means."""
    values = np.random.default_rng(0).normal(means, PRIOR.std, (3000, len(means)))
    return (np.sort(values, axis=1)[:, :MIN_RANKED_COUNT].clip(0) ** 0.5).tolist()


def compute_threshold(distances, person_count, shared_condition=0, target_fpir=0.01):
    return CALIBRATOR.compute_identification_threshold(
        target_fpir, person_count, person_count, distances, shared_condition
    )


def measure_fpir(means, shared_condition=0):
    rankings = generate_rankings(means)
    return np.mean([each[0] <= compute_threshold(each, len(means), shared_condition) for each in rankings])


@pytest.mark.parametrize("person_count", [1, 2, 7, 20, 80, 400])
def test_fpir_is_near_the_target_for_clean_pairs(person_count):
    assert 0.001 <= measure_fpir([0.89] * person_count) <= 0.02


@pytest.mark.parametrize("person_count", [20, 80, 400])
def test_cohort_holds_the_fpir_when_everyone_is_more_alike_than_the_prior(person_count):
    assert measure_fpir([0.75] * person_count) <= 0.02


def test_cohort_holds_the_fpir_for_a_dense_subpopulation():
    # A threshold for the majority alone would give over 20%.
    assert measure_fpir([0.83] * 35 + [1.0] * 700) <= 0.03


@pytest.mark.parametrize("person_count", [1, 5])
def test_shared_condition_holds_the_fpir_when_one_template_attracts_the_probes(person_count):
    means = [0.6] + [1.0] * (person_count - 1)
    assert measure_fpir(means) > 0.1
    assert measure_fpir(means, shared_condition=0.3) <= 0.02


def test_threshold_is_higher_for_a_probe_that_is_far_from_everyone():
    far, near = np.linspace(0.92, 0.97, MIN_RANKED_COUNT), np.linspace(0.75, 0.8, MIN_RANKED_COUNT)
    assert compute_threshold([], 80) >= compute_threshold(far.tolist(), 80) > compute_threshold(near.tolist(), 80) + 0.1


@pytest.mark.parametrize(
    "mated", [[0.55] * 10, np.linspace(0.1, 0.3, 10).tolist()], ids=["one image", "similar images"]
)
def test_threshold_ignores_the_further_ids_of_the_probes_mate(mated):
    assert compute_threshold(mated, 100) == compute_threshold(mated[:1], 100) > 0.55


def test_threshold_falls_with_the_target_fpir_and_the_face_count():
    assert compute_threshold([], 300, target_fpir=0.001) < compute_threshold([], 300)
    assert compute_threshold([], 1) > compute_threshold([], 2)
    one_face, three_faces = (CALIBRATOR.compute_verification_threshold(0.001, count, 0) for count in (1, 3))
    assert one_face > three_faces


def test_shared_condition_is_low_unless_both_faces_are_degraded():
    assert compute_shared_condition(0.4, 0.4) == pytest.approx(0.4)
    assert compute_shared_condition(0.4, 0.02) == compute_shared_condition(0.02, 0.4) == pytest.approx(0.03)


def test_distribution_maps_to_the_stored_keys():
    stored = {"mean": 0.8, "spread": 0.1, "power": 1.5}
    assert NonMatedDistribution.from_dict(stored) == NonMatedDistribution(mean=0.8, std=0.1, power=1.5)
    assert NonMatedDistribution.from_dict(stored).to_dict() == stored


def test_translate_threshold_preserves_the_false_match_rate():
    target = NonMatedDistribution(1.2, 0.08, 1.5)
    threshold, expected = (each.to_distance(each.compute_quantile(0.001)) for each in (PRIOR, target))
    assert translate_threshold(threshold, PRIOR, target) == pytest.approx(expected, abs=1e-4)
