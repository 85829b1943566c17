"""What two captures have in common apart from the person, and the threshold that follows from it."""

from collections.abc import Callable

import numpy as np

from mien.engines.base import Model
from mien.engines.mslbp.engine import Mslbp, MslbpModel
from mien.engines.mslbp.region_contrast import measure_region_contrast
from mien.engines.mslbp.texture_novelty import load_texture_subspace
from mien.matching.calibration import MAX_CONDITION_RATIO, Capture, compute_shared_condition

_CONDITION_PER_CONTRAST = 1.33
_MAX_REGION_CONDITION = 0.27  # A wig that covers the eyebrows needs about this much.
# Harsh light on both faces also makes their outlines alike, which their scores already allow for.
_CONTRAST_PER_SCORE, _MAX_CLEAN_SCORE = 2, 0.05
# Eyeglasses raise a face's condition score by more than the first value, to less than the second.
_MIN_EYEGLASSES_INCREASE, _MAX_EYEGLASSES_SCORE = 0.08, 0.18
_SCORE_BY_TEXTURE_NOVELTY = (57, 65, 80, 125), (0, 0.25, 0.3, 0.38)  # Piecewise linear.


def measure_shared_condition(model: Model, first: Capture, second: Capture) -> float:
    """Return the higher of two estimates: from each face's own condition, and from a region that both share."""
    lower_score, higher_score = sorted(_compute_condition_score(model, capture) for capture in (first, second))
    score_condition = compute_shared_condition(lower_score, higher_score)
    if score_condition >= _MAX_REGION_CONDITION:  # No contrast can raise it.
        return score_condition
    # Eyeglasses on one face make the inner regions differ, which would read as an object that both faces share.
    if lower_score + _MIN_EYEGLASSES_INCREASE < higher_score < _MAX_EYEGLASSES_SCORE:
        return score_condition
    contrast = measure_region_contrast(first.crop, second.crop)
    explained_contrast = _CONTRAST_PER_SCORE * max(lower_score - _MAX_CLEAN_SCORE, 0)
    excess_contrast = contrast - explained_contrast - model.condition_sensitivity.min_region_contrast
    return max(score_condition, min(_CONDITION_PER_CONTRAST * excess_contrast, _MAX_REGION_CONDITION))


def select_threshold(
    model: Model,
    compute_threshold: Callable[[float], float],
    distance: float,
    probe: Capture,
    load_reference: Callable[[], Capture | None],
) -> float:
    """Return the threshold that decides on a reference at `distance`. `compute_threshold` takes a shared condition.

    The reference is loaded only if it can change the decision. Otherwise the result is the bound that decides: the
    highest threshold for any reference if `distance` is beyond that, or else the lowest. A reference that cannot be
    loaded gets the lowest.
    """
    if distance > (highest := compute_threshold(0)):
        return highest
    lowest = compute_threshold(max(MAX_CONDITION_RATIO * _compute_condition_score(model, probe), _MAX_REGION_CONDITION))
    if distance <= lowest or (reference := load_reference()) is None:
        return lowest
    return compute_threshold(measure_shared_condition(model, probe, reference))


def _compute_condition_score(model: Model, capture: Capture) -> float:
    """Raise the score of a face under a pattern. That makes people alike to LBP, but not to a network."""
    if model.has_deep_features:
        return capture.condition_score
    # These describe a crop as the starter does, and have cached the probe.
    lbp_model = model if isinstance(model, MslbpModel) and model.pose_correction else Mslbp().load_starter_model()
    novelty = load_texture_subspace().measure_novelty(lbp_model.analyze_crop(capture.crop).mean_histogram)
    return max(capture.condition_score, float(np.interp(novelty, *_SCORE_BY_TEXTURE_NOVELTY)))
