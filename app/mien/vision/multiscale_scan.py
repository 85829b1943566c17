"""Coarse-to-fine face detection, which the caller can stop as soon as it has enough faces."""

import cmath
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any

from mien.imaging.image import LazyImage
from mien.imaging.transform import SimilarityTransform
from mien.vision.alignment import Aligner
from mien.vision.detectors.base import Proposal
from mien.vision.face import BOX_CENTER, BoundingBox
from mien.vision.scan_levels import MAX_UPSAMPLING, Level, LevelScanner
from mien.vision.verification import MIN_LOGIT, TURNS, Detection, ProposalVerifier, is_centered_on, turn_face

_MAX_AUGMENTED_SIDE = 320  # Each rotated or brightened copy costs as much as its level, so larger levels have none.
_PADDING_FRACTION = 0.3  # Of the shorter side. Padding lets the detector find a face that the border truncates.
_MAX_PROPOSALS = 3000  # For one level, which bounds the time spent on an adversarial pattern.
_CONFIRMED_AREA_WEIGHT = 0.6  # A face that only the detector accepts is partly hidden, often behind the subject.

# A tight crop shows a face from the eyebrows to the chin.
_TIGHT_CROP_EYE_DISTANCE = 0.533  # As a fraction of the geometric mean of its width and height.
_TIGHT_CROP_CENTER = 0.507j  # In face coordinates.
_LOOSE_CROP_OFFSET = (0.3j, -0.35)  # The (translation, log_scale_rotation) from a tight crop's face to a loose one's.

_MAX_ROLL_RADIANS = math.radians(70)  # A face that is rolled further is left to the passes of its own turn.
_TURNED_PROPOSAL_COUNT = 3  # Of the rejected upright proposals, those with the highest scores are also tried turned.

_PREDICTION_SCORE = 0.7  # A tracked face counts as one that the detector has proposed with this score.
_MIN_TRACKED_EYE_DISTANCE = 16.0  # In decoded pixels.
_REGION_MARGIN = 3.0  # In the smallest eye distance of a level. A face may move only in part.


class MultiScaleScan:
    """The state of face detection in one loaded image. `on_confident` gets each confident detection as it is found."""

    def __init__(
        self, scanner: LevelScanner, aligner: Aligner, on_confident: Callable[[Detection], None] | None = None
    ) -> None:
        self._scanner, self._image, self._detector, self._aligner = scanner, scanner.image, scanner.detector, aligner
        self._verifier = ProposalVerifier(scanner.detector, aligner)
        self._on_confident = on_confident
        self._verify_proposal = cache(self._verifier.verify_proposal)
        self._shorter_side, self._longer_side = scanner.image.sides
        self._initial_step, self._min_step = scanner.initial_step, scanner.min_step
        self._turn: complex = 1  # The rotation of the image's content, which every pass undoes.
        self._scored_proposals: list[Proposal] = []
        self.detections: list[Detection] = []  # Confident ones first, then by decreasing `_compute_prominence`.

    @property
    def confident_count(self) -> int:
        return sum(detection.is_confident for detection in self.detections)

    def scan_levels(self) -> Iterator[float]:
        """Add to `detections` level by level. After each pass, yield the smallest eye distance fully scanned."""
        yield from self._scan_current_turn()
        if not self.confident_count and self._search_turns():
            yield math.inf
            yield from self._scan_current_turn()

    def _scan_current_turn(self) -> Iterator[float]:
        step = self._initial_step
        scanned_eye_distance = math.inf
        while True:
            self._scan_level(step)
            if step == self._initial_step and not self.confident_count:
                self._verify_proposals([Proposal(_estimate_tight_crop_transform(self._image, self._turn))])
                yield scanned_eye_distance
                padding = self._shorter_side * _PADDING_FRACTION
                self._scan_level(step * (1 + _PADDING_FRACTION), padding=padding)
            if self._longer_side / step <= _MAX_AUGMENTED_SIDE:
                for rotation_degrees in self._detector.rotation_degrees:
                    yield scanned_eye_distance
                    self._scan_level(step, rotation_degrees=rotation_degrees)
                if not self.confident_count:
                    self._scan_level(step, brighten=True)
            scanned_eye_distance = self._detector.min_eye_distance * step
            yield scanned_eye_distance
            if step <= self._min_step:
                return
            step = self._scanner.compute_next_step(step)

    def verify_predictions(self, transforms: Sequence[SimilarityTransform]) -> None:
        """Add the faces that are near `transforms`, which a tracker predicts. It runs the detector on no level."""
        for transform in transforms:
            self._image.ensure_resolution(transform.eye_distance / _MIN_TRACKED_EYE_DISTANCE)
            self._verify_proposals([Proposal(transform, _PREDICTION_SCORE)])

    def scan_region(self, region: BoundingBox) -> None:
        """Add the upright faces that overlap `region`. Unlike `scan_levels`, it makes one pass at each level."""
        image, step = self._image, self._initial_step
        while True:
            image.ensure_resolution(step * MAX_UPSAMPLING)
            margin = _REGION_MARGIN * self._detector.min_eye_distance * step
            left, top = max(region.x - margin, 0), max(region.y - margin, 0)
            width = round((min(region.x + region.width + margin, image.width) - left) / step)
            height = round((min(region.y + region.height + margin, image.height) - top) / step)
            if min(width, height) >= 2 * self._detector.min_eye_distance:
                origin = complex(left, top) + (1 + 1j) * (step - 1) / 2
                pixels = image.gray_pyramid.warp_region(origin, complex(step), width, height)
                proposals = self._detector.propose_faces(pixels)
                self._verify_proposals(proposal.map_to_image(origin, step) for proposal in proposals)
            if step <= self._min_step:
                return
            step = self._scanner.compute_next_step(step)

    def _search_turns(self) -> bool:
        """Look for a confident face in the turned image. If there is one, keep its turn and its detections."""
        upright_detections = self.detections
        for proposals in self._propose_turned_faces():
            self.detections = []
            self._verify_proposals(proposals)
            if self.confident_count:
                return True
        self._turn, self.detections = 1, upright_detections
        return False

    def _propose_turned_faces(self) -> Iterator[list[Proposal]]:
        """Yield the proposals of each pass, cheapest first, after setting `_turn` for it."""
        for self._turn in TURNS:
            yield self._list_turned_proposals(self._turn)
        for level in self._scanner.list_turned_levels():
            self._turn = level.turn
            yield self._scanner.propose_faces(level)

    def _list_turned_proposals(self, turn: complex) -> list[Proposal]:
        """Return the proposals that need no pass of the detector: a tight crop, and the best rejected ones."""
        # YuNet often responds weakly to a turned face, which finds those that are too small for the turned levels.
        rejected = sorted(self._scored_proposals, key=lambda proposal: -proposal.score)[:_TURNED_PROPOSAL_COUNT]
        transforms = [turn_face(proposal.transform, turn) for proposal in rejected]
        return list(map(Proposal, [_estimate_tight_crop_transform(self._image, turn), *transforms]))

    def _preverify_turned_proposals(self, level: Level) -> None:
        """While another thread scans `level`, cache the verifications that `_search_turns` is likely to need."""
        self._image.ensure_resolution(level.step * MAX_UPSAMPLING)
        for proposal in chain.from_iterable(zip(*map(self._list_turned_proposals, TURNS), strict=True)):
            if not self._scanner.is_scanning(level):
                return
            self._verify_proposal(self._image.gray_pyramid, proposal)

    def detect_secondary_faces(self, min_size_ratio: float, scanned_eye_distance: float) -> None:
        """Add the faces down to `min_size_ratio` of the largest one, given the last value from `scan_levels`."""
        eye_distance = self.detections[0].transform.eye_distance
        step = eye_distance / self._detector.min_eye_distance
        levels = [(step * ratio, 0) for ratio in (1, min_size_ratio) if scanned_eye_distance > eye_distance * ratio]
        if self._longer_side / step <= _MAX_AUGMENTED_SIDE:
            levels += [(step, rotation_degrees) for rotation_degrees in self._detector.rotation_degrees]
        for step, rotation_degrees in levels:
            self._scan_level(max(step, self._min_step), rotation_degrees=rotation_degrees, small_only=True)

    def align_cropped_face(self) -> Detection:
        """Align an image that is declared to be a tight, upright crop of one face. The logit may be arbitrarily low."""
        initial = _estimate_tight_crop_transform(self._image)
        aligned = self._aligner.apply_regressors(self._image.gray_pyramid, initial, ("middle", "fine"))
        if (detection := self._verifier.classify_face(self._image.gray_pyramid, aligned)).is_confident:
            return detection
        # Clients often crop loosely.
        self._verify_proposals([Proposal(initial), Proposal(initial.apply_offset(*_LOOSE_CROP_OFFSET))])
        if self.confident_count:
            return self.detections[0]
        return self._verifier.classify_face(self._image.gray_pyramid, initial)

    def _scan_level(self, step: float, **options: Any) -> None:
        """`options` are the other fields of a `Level`."""
        level = Level(step, self._turn, **options)
        if self._scanner.is_scanning(level) and not self.confident_count:
            self._preverify_turned_proposals(level)
        self._verify_proposals(self._scanner.propose_faces(level))

    def _verify_proposals(self, proposals: Iterable[Proposal]) -> None:
        """Verify each proposal, largest first, and add those that are confident or reach MIN_LOGIT to `detections`."""
        for proposal in sorted(proposals, key=lambda proposal: -proposal.transform.eye_distance)[:_MAX_PROPOSALS]:
            confident = (other for other in self.detections if other.is_confident)
            if any(is_centered_on(proposal.transform, other.transform) for other in confident):
                continue
            if proposal.score:
                self._scored_proposals.append(proposal)
            detection = self._verify_proposal(self._image.gray_pyramid, proposal)
            is_plausible = detection.is_confident or detection.face_logit >= MIN_LOGIT
            is_upright = abs(cmath.phase(detection.transform.eye_axis / self._turn)) <= _MAX_ROLL_RADIANS
            if is_plausible and is_upright and self._image.contains_point(detection.transform.map_point(BOX_CENTER)):
                self._suppress_overlaps(detection)
                if self._on_confident and detection.is_confident:
                    self._on_confident(detection)

    def _suppress_overlaps(self, detection: Detection) -> None:
        """Non-maximum suppression: add `detection` in place of those that it overlaps, if it is the most confident."""
        overlapping = [
            other
            for other in self.detections
            if is_centered_on(detection.transform, other.transform)
            or is_centered_on(other.transform, detection.transform)
        ]
        rank = (detection.is_confident, detection.face_logit)
        if all(rank > (other.is_confident, other.face_logit) for other in overlapping):
            self.detections = [other for other in self.detections if other not in overlapping] + [detection]
            self.detections.sort(key=lambda other: (not other.is_confident, -self._compute_prominence(other)))

    def _compute_prominence(self, detection: Detection) -> float:
        """Return the area of the box within the image, so that a bystander at the border does not rank first."""
        box = BoundingBox.from_transform(detection.transform, self._image.width, self._image.height)
        return box.width * box.height * (_CONFIRMED_AREA_WEIGHT if detection.is_confirmed else 1)


def _estimate_tight_crop_transform(image: LazyImage, turn: complex = 1) -> SimilarityTransform:
    eye_axis = _TIGHT_CROP_EYE_DISTANCE * math.sqrt(image.width * image.height) * turn
    image_center = complex(image.width - 1, image.height - 1) / 2
    return SimilarityTransform(image_center - _TIGHT_CROP_CENTER * eye_axis, eye_axis)
