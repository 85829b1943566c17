"""What the frames of one face add up to: a fused template and a fused liveness score, and the search with them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from mien.engines.shared_condition import select_threshold
from mien.gallery.registry import GalleryRegistry
from mien.gallery.snapshot import GallerySnapshot
from mien.imaging.image import LazyImage
from mien.matching.calibration import Capture
from mien.matching.decision import ProbeResult
from mien.matching.distance import Templates, compute_distances
from mien.matching.fusion import TemplateFusion
from mien.schemas.liveness import Liveness
from mien.vision import AlignedFace
from mien.vision.liveness.passive import LivenessCheck, decide_liveness
from mien.vision.quality import STRICT_LIMITS, QualityLimits, select_quality_limits

# A walking person is blurred in every frame. Fusion makes up for that, and the threshold allows for it.
_LBP_FRAME_LIMITS = STRICT_LIMITS._replace(min_sharpness=0.1, max_detail_size=0.13)
_FULL_WEIGHT_EYE_DISTANCE = 32.0  # In pixels. Below it, a frame's weight is in proportion to the face's area.
_DEFECT_WEIGHT = 0.5  # The factor for a face that fails these limits.
_FULL_WEIGHT_LIMITS = STRICT_LIMITS._replace(max_detail_size=0.065)
_MIN_CLEAR_WEIGHT = 0.45


def compute_size_weight(eye_distance: float) -> float:
    return min(eye_distance / _FULL_WEIGHT_EYE_DISTANCE, 1) ** 2


class FaceSample(NamedTuple):
    """One face in one frame."""

    face: AlignedFace
    template: Templates | None  # None if the face is unusable: of poor quality, or without a required liveness score.

    @property
    def weight(self) -> float:
        size_weight = compute_size_weight(self.face.quality.eye_distance)
        return size_weight * (_DEFECT_WEIGHT if self.face.quality.find_defect(_FULL_WEIGHT_LIMITS) else 1)

    @property
    def is_clear(self) -> bool:
        """Whether the face is good enough to tell by itself that it is not someone's."""
        return self.template is not None and self.weight >= _MIN_CLEAR_WEIGHT


class Evidence:
    """The samples of one face. Its size does not depend on their number."""

    def __init__(self, sample: FaceSample, snapshot: GallerySnapshot) -> None:
        self.fusion = TemplateFusion(snapshot.model.metric)
        self.best_sample = sample
        self.usable_count = 0
        self._weight_sum = self._condition_sum = self._liveness_sum = 0.0
        self.add_sample(sample)

    def add_sample(self, sample: FaceSample) -> None:
        self.best_sample = max(self.best_sample, sample, key=lambda each: (each.template is not None, each.weight))
        if sample.template is not None:
            weight = sample.weight**2  # Many distant frames must not outweigh a few near ones.
            self.fusion.add_template(sample.template, weight)
            self.usable_count += 1
            self._weight_sum += weight
            self._condition_sum += weight * sample.face.condition_score
            # With the template's weights, the frames that give the match also have to be the ones that are live.
            self._liveness_sum += weight * ((sample.face.liveness and sample.face.liveness.score) or 0)

    @property
    def condition_score(self) -> float:
        return self._condition_sum / self._weight_sum

    @property
    def liveness_score(self) -> float:
        return self._liveness_sum / self._weight_sum


@dataclass(frozen=True)
class EvidenceMatcher:
    """Samples, compares and searches faces under one snapshot of a collection."""

    galleries: GalleryRegistry
    snapshot: GallerySnapshot
    liveness_check: LivenessCheck | None

    @property
    def uses_color(self) -> bool:
        return self.snapshot.model.uses_color or self.liveness_check is not None

    @property
    def quality_limits(self) -> QualityLimits:
        if self.snapshot.model.has_deep_features:
            return select_quality_limits(has_deep_features=True, is_enrollment=False)
        return _LBP_FRAME_LIMITS

    def create_sample(self, image: LazyImage, face: AlignedFace) -> FaceSample:
        if self.liveness_check:
            liveness = self.liveness_check.assess_liveness(image, face.transform)
            reason = face.rejection_reason or (liveness.reason if liveness.score is None else None)
            face = replace(face, liveness=liveness, rejection_reason=reason)
        return FaceSample(face, None if face.rejection_reason else self.snapshot.model.encode([face.crop]))

    def compute_distance(self, evidence: Evidence, sample: FaceSample) -> float:
        """Both faces must be usable."""
        assert sample.template is not None
        raw_distances = compute_distances(self.snapshot.model.metric, sample.template, evidence.fusion.template)
        return self.snapshot.scale_distance(raw_distances.item())

    def is_same_person(self, evidence: Evidence, sample: FaceSample, target_fmr: float) -> bool:
        """Decide as `verify` would at `target_fmr`, so that headwear that two people share does not link them."""
        snapshot, distance = self.snapshot, self.compute_distance(evidence, sample)
        compute_threshold = partial(snapshot.calibrator.compute_verification_threshold, target_fmr, 1)
        reference = Capture(evidence.best_sample.face.crop, evidence.condition_score)
        return distance <= select_threshold(
            snapshot.model, compute_threshold, distance, sample.face.capture, lambda: reference
        )

    def search_gallery(self, evidence: Evidence, target_fpir: float, top_k: int) -> tuple[AlignedFace, ProbeResult]:
        """Return the best face, with the fused liveness, and the result of searching with the fused template."""
        face = evidence.best_sample.face
        if not evidence.usable_count:
            if face.liveness and face.liveness.is_live:  # No frame was checked both for liveness and for identity.
                face = replace(face, liveness=Liveness(score=None, is_live=False, reason=face.rejection_reason))
            return face, ProbeResult([], self.snapshot.threshold, face.rejection_reason)
        face = replace(face, condition_score=evidence.condition_score)
        if self.liveness_check:
            liveness = decide_liveness(evidence.liveness_score, self.liveness_check.policy.threshold)
            face = replace(face, liveness=liveness, rejection_reason=liveness.reason)
        snapshot = replace(self.snapshot, collection=self.snapshot.collection._replace(target_fpir=target_fpir))
        return face, self.galleries.search_gallery(snapshot, evidence.fusion.template, [face], top_k)[0]
