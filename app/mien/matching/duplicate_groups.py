"""Detection of one person who is enrolled under many ids, so that their mated distances stay out of a fitted prior.

A group starts at a probe with two neighbors nearer than any look-alikes were measured to be, and grows by single
linkage. The limits are fractions of the prior's mean; the distances beside them are for the `mslbp` starter.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.matching.top_k import IdArray

_SEED_FRACTION = (
    0.28  # 0.48. Among Yale B's people in one extreme illumination, no second neighbor is nearer than 0.56.
)
_LINK_FRACTION = 0.4  # 0.58
# Of the typical farthest neighbor's value. Without this limit, a group would absorb a dense gallery of look-alikes.
_MAX_RELATIVE_VALUE = 0.7
_TYPICAL_QUANTILE = 0.75
# Of the largest seed value. Copies of one image are at distance 0, and link to nothing but further copies.
_MAX_LINK_RATIO = 10
_MIN_LINK_COUNT = 3  # Of some member. With fewer, every probe still has non-mated neighbors to judge the rest by.


class DuplicateGroups(NamedTuple):
    member_ids: IdArray  # The probes and neighbors in any group.
    max_link_value: float  # A neighbor this near to a member is a member.


def find_duplicate_groups(
    values: NDArray[np.float64], probe_ids: IdArray, neighbor_ids: IdArray, prior_mean: float
) -> DuplicateGroups:
    """`values` holds the (probes, neighbors) distances to the prior's power, ascending in each row."""
    max_seed_value, max_link_value = _SEED_FRACTION * prior_mean, _LINK_FRACTION * prior_mean
    farthest_values = values[:, -1]
    if len(typical_values := farthest_values[farthest_values > max_seed_value]):
        limit = _MAX_RELATIVE_VALUE * float(np.quantile(typical_values, _TYPICAL_QUANTILE, method="higher"))
        max_seed_value, max_link_value = min(max_seed_value, limit), min(max_link_value, limit)
    is_seed = values[:, 1] <= max_seed_value
    max_link_value = min(max_link_value, _MAX_LINK_RATIO * float(values[is_seed, 1].max(initial=0)))
    is_link = values <= max_link_value
    member_ids = _grow_groups(is_seed, is_link, probe_ids, neighbor_ids)
    is_member = np.isin(probe_ids, member_ids)
    if is_link[is_member].sum(axis=1).max(initial=0) < _MIN_LINK_COUNT:
        member_ids = probe_ids[:0]
    return DuplicateGroups(member_ids, max_link_value)


def _grow_groups(
    is_seed: NDArray[np.bool_], is_link: NDArray[np.bool_], probe_ids: IdArray, neighbor_ids: IdArray
) -> IdArray:
    """Return the ids that the seeds reach by links in either direction. Each iteration adds at least one probe."""
    is_member = is_seed
    while True:
        member_ids = np.union1d(probe_ids[is_member], neighbor_ids[is_link & is_member[:, None]])
        is_linked = np.isin(probe_ids, member_ids) | (is_link & np.isin(neighbor_ids, member_ids)).any(axis=1)
        if np.array_equal(is_linked, is_member):
            return member_ids
        is_member = is_linked
