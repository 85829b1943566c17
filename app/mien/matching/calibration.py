"""Per-probe thresholds for a target error rate: adaptive T-norm with a quality-dependent prior.

Non-mated scores are modeled as normal, with the prior's standard deviation and a location that differs from probe to
probe. The location has two estimates, and the stricter applies. One follows from the capture conditions that the probe
and its nearest face share (quality measure functions; Mandasari et al. 2013). The other is read from the order
statistics of the probe's other neighbors (adaptive T-norm; Auckenthaler et al. 2000, Sturim and Reynolds 2005).

A score is the number of prior standard deviations by which a pair is nearer than the prior's mean.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist, fmean
from typing import NamedTuple, Self

from mien.imaging.crop import Crop
from mien.schemas import MAX_DISTANCE

MIN_RANKED_COUNT = 10  # The people whom a search must rank for `compute_identification_threshold`.
_FIRST_COHORT_RANK = 2  # Zero-based. The ranks before it may be the probe's mate, under one or two ids.
MIN_COHORT_GALLERY_SIZE = _FIRST_COHORT_RANK + 1
MILD_CONDITION_SCORE = 0.15  # A condition with a higher score makes people alike even to a model that is trained on it.
MAX_CONDITION_RATIO = 1.5  # A pair shares at most this multiple of its lower condition score.

_STANDARD_NORMAL = NormalDist()
_BASE_LOCATION = -0.6  # The prior describes a gallery from one camera. Pairs that share nothing score lower.
_SEVERE_SLOPE = 10.0  # The rise in location per unit of shared condition, for any model and with no limit.
_MAX_LOCATION = 3.8  # No condition was measured to make non-mated pairs more alike, with any engine.
# This many people can share a probe's condition and still rank before the cohort, which then does not reveal them.
_MAX_UNDETECTED_GROUP_SIZE = _FIRST_COHORT_RANK
_MAX_EXTRAPOLATED_COUNT = 400  # The tail is normal up to this gallery size, and exponential, so heavier, beyond it.


class NonMatedDistribution(NamedTuple):
    """A normal distribution of `distance ** power` over non-mated pairs.

    The default power is 2, because the squared distance between unit vectors is linear in their cosine.
    """

    mean: float
    std: float
    power: float = 2

    @classmethod
    def from_dict(cls, stored: Mapping[str, float]) -> Self:
        return cls(mean=stored["mean"], std=stored["spread"], power=stored["power"])

    def to_dict(self) -> dict[str, float]:
        """Return the format of the `models.prior` column and of archives."""
        return {"mean": self.mean, "spread": self.std, "power": self.power}

    def compute_quantile(self, probability: float) -> float:
        """Return the value of `distance ** power` at which the false match rate is `probability`."""
        return self.mean + self.std * _STANDARD_NORMAL.inv_cdf(probability)

    def to_distance(self, value: float) -> float:
        """Invert `value = distance ** power`. A negative value gives 0."""
        return max(value, 0) ** (1 / self.power)


class ConditionSensitivity(NamedTuple):
    """How much a shared mild condition, such as eyeglasses, raises a model's non-mated scores."""

    slope: float = 23.0  # Per unit of condition score.
    max_offset: float = 3.0
    min_region_contrast: float = 0.04  # Up to this `measure_region_contrast`, a shared region raises no score.
    unknown_margin: float = 0.4  # For conditions that the score misses. A full cohort reveals them, and needs none.


class Capture(NamedTuple):
    """What a threshold depends on of one face."""

    crop: Crop
    condition_score: float  # See `CaptureCondition.score`.


@dataclass(frozen=True)
class ThresholdCalibrator:
    prior: NonMatedDistribution
    condition_sensitivity: ConditionSensitivity

    def compute_verification_threshold(self, target_fmr: float, face_count: int, shared_condition: float) -> float:
        """Return the threshold at which a fraction `target_fmr` of non-mated probes match one of the faces."""
        return self._to_distance(
            self._estimate_pair_mean(shared_condition, 1) + _compute_z_score(target_fmr / face_count)
        )

    def compute_identification_threshold(
        self,
        target_fpir: float,
        person_count: int,
        face_count: int,
        distances: Sequence[float],
        shared_condition: float,
    ) -> float:
        """Return one probe's threshold, given its ascending `distances` to the nearest MIN_RANKED_COUNT people.

        With no `distances` and a `shared_condition` of 0, the result is the highest threshold that any probe gets.
        """
        person_count, face_count = max(person_count, 1), max(face_count, 1)
        location = self._estimate_pair_mean(shared_condition, person_count)
        group_face_count = face_count * min(1, _MAX_UNDETECTED_GROUP_SIZE / person_count)
        pair_score = location + _compute_z_score(target_fpir / group_face_count)
        if not distances:
            return self._to_distance(pair_score)
        # Each rank estimates the location of the probe's scores, and the prior counts as one more estimate.
        sample_size = min(max(person_count, len(distances)), _MAX_EXTRAPOLATED_COUNT)
        cohort = list(enumerate(self._select_non_mated_scores(target_fpir, distances)))[_FIRST_COHORT_RANK:]
        estimates = [score - _compute_z_score((rank + 0.5) / sample_size) for rank, score in cohort]
        estimates.append(
            location + _compute_z_score(target_fpir / face_count) - _compute_z_score(target_fpir / sample_size)
        )
        return self._to_distance(max(pair_score, fmean(estimates) + _compute_z_score(target_fpir / sample_size)))

    def compute_mated_distance(self, target_fpir: float) -> float:
        """Return the distance within which two faces are one person's, whatever their conditions."""
        return self._to_distance(_MAX_LOCATION + _compute_z_score(target_fpir))

    def _estimate_pair_mean(self, shared_condition: float, person_count: int) -> float:
        """Return the mean score of non-mated pairs that have this much of their capture conditions in common."""
        cohort_fraction = max(person_count - _FIRST_COHORT_RANK, 0) / (MIN_RANKED_COUNT - _FIRST_COHORT_RANK)
        slope, max_offset, _, unknown_margin = self.condition_sensitivity
        margin = unknown_margin * max(1 - cohort_fraction, 0)
        mild_offset = margin + min(slope * shared_condition, max_offset)
        return min(_BASE_LOCATION + max(mild_offset, _SEVERE_SLOPE * shared_condition), _MAX_LOCATION)

    def _select_non_mated_scores(self, target_fpir: float, distances: Sequence[float]) -> list[float]:
        """Omit duplicate enrollments of the nearest image, and the neighbors within the mated distance."""
        min_distance = self.compute_mated_distance(target_fpir)
        distinct = [distances[0], *(distance for distance in distances[:MIN_RANKED_COUNT] if distance > distances[0])]
        mean, std, power = self.prior
        return [(mean - distance**power) / std for distance in distinct if distance > min_distance]

    def _to_distance(self, score: float) -> float:
        return self.prior.to_distance(self.prior.mean - score * self.prior.std)


def compute_consistency_threshold(
    prior: NonMatedDistribution, false_accept_rate: float, shared_condition: float
) -> float:
    """Return the threshold of a check that faces which are presented as one person's are not several people's.

    Such a check must tolerate changes of pose and light, so only a severe shared condition lowers it.
    """
    location = min(max(_BASE_LOCATION + _SEVERE_SLOPE * shared_condition, 0), _MAX_LOCATION)
    return prior.to_distance(prior.compute_quantile(false_accept_rate) - location * prior.std)


def compute_shared_condition(probe_condition: float, reference_condition: float) -> float:
    """Return how much two faces' capture conditions can have in common, given their `CaptureCondition.score`."""
    geometric_mean = math.sqrt(probe_condition * reference_condition)
    return min(geometric_mean, MAX_CONDITION_RATIO * min(probe_condition, reference_condition))


def translate_threshold(threshold: float, source: NonMatedDistribution, target: NonMatedDistribution) -> float:
    """Return the distance that has the same false match rate under `target` as `threshold` has under `source`."""
    z_score = (threshold**source.power - source.mean) / source.std
    # The inner rounding keeps a threshold of 0 at 0. The outer one is the precision of reported distances.
    return min(round(target.to_distance(round(target.mean + z_score * target.std, 12)), 4), MAX_DISTANCE)


@lru_cache(maxsize=1024)
def _compute_z_score(tail_probability: float) -> float:
    """Return the value that a standard normal variable exceeds with `tail_probability`."""
    return -_STANDARD_NORMAL.inv_cdf(tail_probability)
