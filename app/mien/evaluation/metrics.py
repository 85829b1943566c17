"""Identification metrics (ISO/IEC 19795-1). A failed search has an infinite rank and distance."""

import math

import numpy as np
from numpy.typing import NDArray

type Values = NDArray[np.float64]

_Z_95 = 1.96
_MIN_VARIANCE = 1e-12
_ROUNDING_TOLERANCE = 1e-9
_DET_POINT_COUNT = 60
_RESAMPLE_COUNT = 2000
_INTERVAL_QUANTILES = (0.025, 0.975)


def compute_rank(distances: NDArray[np.int32], person_index: int) -> int:
    """Return the 1-based rank of `person_index`, given the (people,) `distances`. Ties count against the mate."""
    return int(np.count_nonzero(distances <= distances[person_index]))


def compute_cmc(ranks: Values, max_rank: int) -> list[float]:
    """Return the cumulative match characteristic (CMC) at the ranks from 1 to `max_rank`."""
    return [float(np.mean(ranks <= rank)) for rank in range(1, max_rank + 1)]


def compute_wilson_interval(is_correct: NDArray[np.bool_], person_indexes: NDArray[np.int64]) -> tuple[float, float]:
    """Return the 95% Wilson score interval of the mean of the (searches,) `is_correct`.

    One person's searches are correlated, so the sample size is the effective one that gives the observed between-person
    variance. If that variance is 0, it is the number of people.
    """
    rate, search_counts = float(is_correct.mean()), np.bincount(person_indexes)
    variance = np.square(np.bincount(person_indexes, is_correct) - rate * search_counts).sum() / len(is_correct) ** 2
    effective_count = (
        min(rate * (1 - rate) / variance, len(is_correct))
        if variance > _MIN_VARIANCE
        else np.count_nonzero(search_counts)
    )
    z_squared_over_n = _Z_95**2 / float(effective_count)
    half_width = math.sqrt(z_squared_over_n * rate * (1 - rate) + z_squared_over_n**2 / 4)
    return max((rate + z_squared_over_n / 2 - half_width) / (1 + z_squared_over_n), 0), min(
        (rate + z_squared_over_n / 2 + half_width) / (1 + z_squared_over_n), 1
    )


def compute_bootstrap_interval(outcomes: NDArray[np.bool_], person_indexes: NDArray[np.int64]) -> tuple[float, float]:
    """Return the 95% percentile bootstrap interval of the mean of the (searches,) `outcomes`, resampling people.

    It is widened to contain the Wilson interval: with few errors it is too narrow, and with none it has no width.
    """
    totals = np.column_stack([np.bincount(person_indexes, outcomes), np.bincount(person_indexes)])
    # People with equal totals are interchangeable, so a resample needs only a count for each distinct pair of totals.
    distinct_totals, person_counts = np.unique(totals, axis=0, return_counts=True)
    resamples = np.random.default_rng(0).multinomial(len(totals), person_counts / len(totals), _RESAMPLE_COUNT)
    outcome_counts, search_counts = (resamples @ distinct_totals).T
    lower, upper = np.quantile(outcome_counts / search_counts, _INTERVAL_QUANTILES).tolist()
    wilson_lower, wilson_upper = compute_wilson_interval(outcomes, person_indexes)
    return min(lower, wilson_lower), max(upper, wilson_upper)


def compute_fnir(fpir: float, mated: Values, non_mated: Values) -> float | None:
    """Return the FNIR at the highest threshold whose FPIR is at most `fpir`.

    `mated` holds the distance at which each mated search matches its mate, and `non_mated` the distance at which each
    non-mated search matches anyone. Returns None if there are fewer than 1 / `fpir` non-mated searches.
    """
    false_positive_count = math.floor(fpir * len(non_mated) + _ROUNDING_TOLERANCE)
    if false_positive_count < 1:
        return None
    threshold = (
        np.partition(non_mated, false_positive_count)[false_positive_count]
        if false_positive_count < len(non_mated)
        else np.inf
    )
    return float(np.mean(mated >= threshold))


def compute_det_curve(mated: Values, non_mated: Values) -> list[tuple[float, float]]:
    """Return the (FPIR, FNIR) points of the detection error tradeoff (DET) curve, from one false positive up."""
    if not len(non_mated):
        return []
    rates = (np.unique(np.geomspace(1, len(non_mated), _DET_POINT_COUNT).round()) / len(non_mated)).tolist()
    return [(fpir, fnir) for fpir in rates if (fnir := compute_fnir(fpir, mated, non_mated)) is not None]
