"""The verification of a detector's proposal: alignment, then the decision whether it is a face."""

from typing import NamedTuple

from mien.imaging.crop import CropGeometry
from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform
from mien.vision.alignment import Aligner
from mien.vision.detectors.base import Detector, Proposal
from mien.vision.face import BOX_CENTER

# Thresholds on the face classifier's logit.
CONFIDENT_LOGIT = 2.5  # At or above it, a detection is accepted as a face, and the scan may stop.
MIN_LOGIT = -1.0  # Below it, a detection is discarded. Between the two, it is reported with a rejection reason.
_REALIGNMENT_LOGIT = 4.0  # Below this magnitude, a second alignment may change the classification.

TURNS = (1j, -1j, -1)  # The rotations of an image without an orientation tag: both quarter turns, and a half turn.

# The classifier was not trained on masked or truncated faces, so the detector's own score can overrule it.
_MIN_RESCORED_SCORE = 0.5  # A proposal at or above it is scored again, alone, upright and at a fixed size.
_CONFIRMED_SCORE = 0.7  # The mean of the two scores must reach this. Sideways faces reach 0.6, and non-faces 0.4.
_RESCORING_GEOMETRY = CropGeometry(96, 96, eye_distance=22.0, eye_row=40.0)
_MAX_ALIGNMENT_OFFSET = 0.25  # From a confirmed proposal, in eye distances or radians. Beyond it, alignment diverged.


class Detection(NamedTuple):
    transform: SimilarityTransform
    face_logit: float
    is_confirmed: bool = False  # The detector is confident of it, although `face_logit` is below CONFIDENT_LOGIT.

    @property
    def is_confident(self) -> bool:
        return self.face_logit >= CONFIDENT_LOGIT or self.is_confirmed


class ProposalVerifier:
    """Every `pyramid` is grayscale."""

    def __init__(self, detector: Detector, aligner: Aligner) -> None:
        self._detector, self._aligner = detector, aligner

    def verify_proposal(self, pyramid: Pyramid, proposal: Proposal) -> Detection:
        """Return the aligned proposal. Its logit may be arbitrarily low."""
        detection = self._align_face(pyramid, proposal.transform)
        if detection.is_confident or proposal.score < _MIN_RESCORED_SCORE:
            return detection
        return self._confirm_proposal(pyramid, proposal) or detection

    def classify_face(self, pyramid: Pyramid, transform: SimilarityTransform) -> Detection:
        return Detection(transform, self._aligner.compute_face_logit(pyramid, transform))

    def _align_face(self, pyramid: Pyramid, transform: SimilarityTransform) -> Detection:
        detection = self.classify_face(pyramid, self._aligner.align_proposal(pyramid, transform))
        if abs(detection.face_logit) < _REALIGNMENT_LOGIT:
            return self.classify_face(pyramid, self._aligner.align_proposal(pyramid, detection.transform))
        return detection

    def _confirm_proposal(self, pyramid: Pyramid, proposal: Proposal) -> Detection | None:
        """Return a confident detection if the detector is confident of the face, and more so than at any turn."""
        rescored = self._rescore_face(pyramid, proposal.transform)
        if (proposal.score + rescored.score) / 2 < _CONFIRMED_SCORE:
            return None
        turned = (self._rescore_face(pyramid, turn_face(rescored.transform, turn)) for turn in TURNS)
        if any(other.score >= rescored.score for other in turned):
            return None
        detection = self._align_face(pyramid, rescored.transform)
        if detection.is_confident:
            return detection
        if max(map(abs, rescored.transform.compute_offset_to(detection.transform))) > _MAX_ALIGNMENT_OFFSET:
            detection = self.classify_face(pyramid, rescored.transform)
        return detection._replace(is_confirmed=True)

    def _rescore_face(self, pyramid: Pyramid, transform: SimilarityTransform) -> Proposal:
        """Return the detector's best proposal at `transform`, or `transform` with a score of 0."""
        step = transform.eye_axis / _RESCORING_GEOMETRY.eye_distance
        origin = transform.center - step * _RESCORING_GEOMETRY.between_eyes
        pixels = pyramid.warp_region(origin, step, _RESCORING_GEOMETRY.width, _RESCORING_GEOMETRY.height, True)
        proposals = [proposal.map_to_image(origin, step) for proposal in self._detector.propose_faces(pixels)]
        nearby = [proposal for proposal in proposals if is_centered_on(proposal.transform, transform)]
        return max(nearby, key=lambda proposal: proposal.score, default=Proposal(transform))


def turn_face(transform: SimilarityTransform, rotation: complex) -> SimilarityTransform:
    """Rotate `transform` about the center of its box. `rotation` has magnitude 1: 1j is a clockwise quarter turn."""
    eye_axis = transform.eye_axis * rotation
    return SimilarityTransform(transform.map_point(BOX_CENTER) - eye_axis * BOX_CENTER, eye_axis)


def is_centered_on(transform: SimilarityTransform, reference: SimilarityTransform) -> bool:
    """Return whether the two boxes' centers are less than `reference.eye_distance` apart."""
    return abs(transform.map_point(BOX_CENTER) - reference.map_point(BOX_CENTER)) < reference.eye_distance
