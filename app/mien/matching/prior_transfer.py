"""Transfer of a non-mated prior from one model to another, by matching the moments of their log distances."""

import numpy as np
from numpy.typing import NDArray

from mien.matching.calibration import NonMatedDistribution
from mien.matching.duplicate_groups import find_duplicate_groups

_MAX_OBSERVED_EXPONENT = 2.2  # No engine's log distances were measured to vary more, relative to the default's.
_MIN_EXPONENT = 0.5
_PSEUDO_PAIR_COUNT = 10  # The weight of _MAX_OBSERVED_EXPONENT in the estimate, in pairs.
_MIN_RELATIVE_DISTANCE = 0.3  # Of the median. Nearer pairs are probably mated, and would dominate the logarithms.
_EPSILON = 1e-3
_NEIGHBOR_COUNT = 7  # Per held-out face, in the search for duplicate groups.


def transfer_prior(
    prior: NonMatedDistribution, before: NDArray[np.float32], after: NDArray[np.float32], *, is_same_engine: bool
) -> NonMatedDistribution:
    """Return `prior` for a new model, given non-mated distances under the prior's model and under the new one.

    `before` and `after` are (held-out faces, gallery faces), with NaN for mated pairs. The first columns are the
    held-out faces. The fitted relation is after = scale * before ** exponent, with an exponent of 1 if
    `is_same_engine`.
    """
    before, after = _remove_duplicate_groups(prior, before, after)
    row_count, is_pair = len(before), before > _MIN_RELATIVE_DISTANCE * np.nanmedian(before)
    log_before, log_after = (np.log(np.maximum(matrix, _EPSILON), dtype=np.float64) for matrix in (before, after))
    if not is_pair.any():
        return prior
    exponent = 1.0
    if not is_same_engine:
        pair_count, std_ratio = (
            is_pair.sum(),
            min(log_after[is_pair].std() / max(log_before[is_pair].std(), _EPSILON), 2 * _MAX_OBSERVED_EXPONENT),
        )
        exponent = max(
            std_ratio,
            (std_ratio * pair_count + _MAX_OBSERVED_EXPONENT * _PSEUDO_PAIR_COUNT) / (pair_count + _PSEUDO_PAIR_COUNT),
            _MIN_EXPONENT,
        )
    log_ratios = log_after - exponent * log_before
    log_scale = log_ratios[is_pair].mean()
    # A fit on few people can reduce the distances between unseen people, and all later enrollments are unseen.
    if is_pair[:, :row_count].sum() > 2:
        log_scale = min(log_scale, log_ratios[:, :row_count][is_pair[:, :row_count]].mean())
    log_scale -= log_ratios[is_pair].std() / row_count  # A margin for the sampling error of a small held-out set.
    power = float(prior.power / exponent)
    scale = float(np.exp(log_scale * power))
    return NonMatedDistribution(prior.mean * scale, prior.std * scale, power)


def _remove_duplicate_groups(
    prior: NonMatedDistribution, before: NDArray[np.float32], after: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Drop the rows and columns of anyone enrolled under many ids: they are mated, and the fit has seen them."""
    row_count, column_count = before.shape
    if column_count <= _NEIGHBOR_COUNT:
        return before, after
    values = np.nan_to_num(before.astype(np.float64), nan=np.inf) ** prior.power
    neighbor_indexes = np.argsort(values, axis=1, kind="stable")[:, :_NEIGHBOR_COUNT]
    neighbor_values = np.take_along_axis(values, neighbor_indexes, axis=1)
    groups = find_duplicate_groups(neighbor_values, np.arange(row_count), neighbor_indexes, prior.mean)
    is_member = np.isin(np.arange(column_count), groups.member_ids)
    is_member |= (values[is_member[:row_count]] <= groups.max_link_value).any(axis=0)
    if is_member[:row_count].all():
        # Only duplicates were held out, so one of them represents the group.
        is_member[0] = False
    indexes = np.ix_(~is_member[:row_count], ~is_member)
    return (before, after) if np.isnan(before[indexes]).all() else (before[indexes], after[indexes])
