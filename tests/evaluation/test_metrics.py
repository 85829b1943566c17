import numpy as np
import pytest

from mien.evaluation.metrics import compute_cmc, compute_det_curve, compute_fnir, compute_rank, compute_wilson_interval


def test_rank_counts_ties_against_the_mate():
    assert [compute_rank(np.array([3, 3, 1, 9]), person) for person in range(4)] == [3, 3, 1, 4]


def test_cmc_counts_a_failed_search_as_wrong_at_every_rank():
    assert compute_cmc(np.array([1, 1, 3, np.inf]), 3) == [0.5, 0.5, 0.75]


def test_interval_equals_wilsons_with_one_search_per_person():
    assert compute_wilson_interval(np.arange(100) < 90, np.arange(100)) == pytest.approx((0.8256, 0.9448), abs=1e-4)
    assert compute_wilson_interval(np.ones(10, bool), np.arange(10)) == pytest.approx((0.7225, 1), abs=1e-4)


@pytest.mark.parametrize("error_count", [0, 3])
def test_interval_is_unchanged_when_searches_are_repeated(error_count):
    is_correct, person_indexes = np.arange(20) >= error_count, np.arange(20)
    assert compute_wilson_interval(is_correct.repeat(50), person_indexes.repeat(50)) == pytest.approx(
        compute_wilson_interval(is_correct, person_indexes)
    )


def test_fnir_uses_the_highest_threshold_within_the_fpir():
    non_mated, mated = np.arange(1.0, 11), np.array([0.5, 1.9, 2, np.inf])
    assert [compute_fnir(fpir, mated, non_mated) for fpir in (0.01, 0.1, 0.2, 1)] == [None, 0.5, 0.25, 0.25]
    assert compute_det_curve(mated, non_mated)[:2] == [(0.1, 0.5), (0.2, 0.25)]
