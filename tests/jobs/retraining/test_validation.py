from types import SimpleNamespace

import numpy as np

from mien.imaging.crop import SIZE, Crop
from mien.jobs.retraining.validation import ValidationSet, compare_models
from mien.matching.distance import Metric


def create_model(templates):
    """Return a model that gives the i-th crop the one-byte template `templates[i]`."""
    return SimpleNamespace(metric=Metric.L1, distance_scale=0.5, encode=lambda crops: np.uint8(templates)[:, None])


def create_validation_set(held_out_person_ids, distractor_person_ids):
    crop = Crop(np.zeros((SIZE, SIZE), np.uint8))
    held_out, distractors = np.array(held_out_person_ids), np.array(distractor_person_ids)
    return ValidationSet.from_crops([crop] * len(held_out), held_out, [crop] * len(distractors), distractors)


def test_non_mated_distances_are_nan_for_mated_pairs():
    distances = create_validation_set([1, 1], [2]).compute_non_mated_distances(create_model([0, 2, 10]))
    np.testing.assert_array_equal(distances, [[np.nan, np.nan, 5], [np.nan, np.nan, 4]])


def test_compare_models_flags_a_lower_rank1_and_accepts_a_tie():
    validation_set = create_validation_set([1, 1, 2, 2], [3])
    accurate, inaccurate = create_model([0, 2, 50, 52, 100]), create_model([0, 50, 2, 52, 100])
    comparison = compare_models(validation_set, inaccurate, accurate, 7)
    assert (comparison.new.rank1, comparison.active.rank1, comparison.active.model) == (0, 1, 7)
    assert comparison.worse
    assert not compare_models(validation_set, accurate, accurate, 7).worse


def test_compare_models_uses_synthetic_probes_for_a_person_with_one_face():
    comparison = compare_models(create_validation_set([1], [2, 3]), create_model([0, 50, 100, 1, 2]), None, 7)
    assert (comparison.probes, comparison.synthetic_probes, comparison.new.rank1) == (2, 2, 1)
    assert comparison.active is None


def test_compare_models_returns_none_with_fewer_than_three_people():
    assert compare_models(create_validation_set([1, 1], [2]), create_model([0, 2, 10]), None, 7) is None
