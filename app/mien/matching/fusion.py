"""Fusing the templates of one face's frames into one probe, and the error rate at which that probe is searched."""

import math

import numpy as np
from numpy.typing import NDArray

from mien.matching.distance import Metric, Templates
from mien.matching.quantization import ZERO_POINT

_NORM_ORDERS = {Metric.L1: 1, Metric.L2: 2}
# Averaging removes noise, which brings look-alikes nearer too: at equal thresholds, it about doubles the FPIR.
_FUSION_FPIR_RATIO = 2.0


class TemplateFusion:
    """The weighted mean of templates, at their mean norm: a shorter vector would be near to every face.

    Bit strings and histograms have no such mean, so for them the template with the highest weight stands for all.
    """

    def __init__(self, metric: Metric) -> None:
        self._norm_order = _NORM_ORDERS.get(metric)
        self._vector_sum: NDArray[np.float64] | float = 0.0
        self._norm_sum = self._weight_sum = self._max_weight = 0.0
        self.template: Templates  # (1, template_size). Set by `add_template`.

    def add_template(self, template: Templates, weight: float) -> None:
        if self._norm_order is None:
            if weight > self._max_weight:
                self.template, self._max_weight = template, weight
            return
        vector = template[0].astype(np.float64) - ZERO_POINT
        self._vector_sum = vector_sum = self._vector_sum + weight * vector
        self._norm_sum += weight * float(np.linalg.norm(vector, self._norm_order))
        self._weight_sum += weight
        gain = self._norm_sum / self._weight_sum / float(np.linalg.norm(vector_sum, self._norm_order) or 1)
        self.template = (np.rint(vector_sum * gain) + ZERO_POINT).clip(0, 255).astype(np.uint8)[None]


def compute_burst_fpir(target_fpir: float, search_count: float) -> float:
    """Return the FPIR for each of the `search_count` searches that a burst makes for one person."""
    return target_fpir / _FUSION_FPIR_RATIO / search_count


def compute_sequential_fpir(target_fpir: float, search_count: float) -> float:
    """Return the FPIR for a track's search number `search_count`, so that all of its searches share `target_fpir`.

    Each search is of the mean of all frames so far, which converges. A new chance of a false match therefore comes with
    each doubling of the frames, not with each frame, and doubling number n gets 1 / (n (n + 1)) of the target. Those
    fractions sum to 1 (alpha spending; Lan and DeMets 1983).
    """
    stage = 1 + math.log2(max(search_count, 1))
    return target_fpir / (stage * (stage + 1))
