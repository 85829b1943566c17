"""The enrollment check: whether a new face is too far from a person's faces to be theirs."""

import math

from mien.matching.calibration import NonMatedDistribution, compute_consistency_threshold

# The fraction of non-mated faces that pass, under the prior. It is far above a verification's `target_fmr`, because a
# second photo is most useful when it differs from the first.
_FALSE_ACCEPT_RATE = 0.1


def compute_mismatch_threshold(prior: NonMatedDistribution, face_count: int, shared_condition: float) -> float:
    """Return the largest distance that a new face may have to the nearest of a person's `face_count` faces.

    One person's faces are correlated, so they act as about sqrt(face_count) independent comparisons.
    """
    return compute_consistency_threshold(prior, _FALSE_ACCEPT_RATE / math.sqrt(face_count), shared_condition)
