"""Reading a sequence of head turns from the frames of one recording. It needs no downloaded model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mien.arrays import ByteArray
from mien.imaging.image import LazyImage
from mien.schemas.challenges import Step
from mien.vision.extractor import FaceExtractor
from mien.vision.face import BoundingBox
from mien.vision.liveness.parallax import Parallax, ParallaxEstimator, extract_view, measure_relief
from mien.vision.verification import Detection

# Yaws are in the unit of `Parallax.yaw`, from the first frame that shows a face.
_KEYFRAME_YAW = 0.05  # Smaller steps would be mostly noise.
_MIN_DEPARTURE_YAW = 0.04  # Below it, the side to which the head left is unknown.
MAX_CENTERED_YAW = 0.06
_MAX_FRONTAL_YAW = 0.16  # Up to it, every engine recognizes a face.
_PROFILE_YAW = 0.3  # Beyond it, flow tells only the side.
_MIN_TURN_YAW, _MIN_TURN_FRACTION = 0.04, 0.2  # A turn reaches this yaw, and this fraction of the largest one.
_RETURN_FRACTION = 0.4  # A turn ends when the head is back within this fraction of its peak.
_UNFINISHED_FRACTION = 0.8  # A last turn that is still beyond this fraction of its peak is not counted.
# Correlations of two views.
_MIN_TRACKING_CORRELATION, _MIN_RELIEF_CORRELATION = 0.9, 0.85
_MIN_RETURN_CORRELATION, _MIN_ABSOLUTE_CORRELATION = 0.88, 0.92  # With the first view.

MIN_RELIEF = 0.18  # docs/liveness.md gives the relief of heads and of bent prints.
_MIN_RELIEF_MOTION_COUNT = 4
_MAX_JUMP = 2.5  # A face that is further from its last position, in eye distances, is another face.
_MIN_DECODED_EYE_DISTANCE = 32


class FrontalView(NamedTuple):
    detection: Detection
    yaw: float


class _Keyframe(NamedTuple):
    view: ByteArray
    yaw: float
    is_detected: bool
    is_frontal: bool


class HeadTurnReader:
    """Follows the largest face of the first frame that has one. Not thread-safe."""

    def __init__(self, extractor: FaceExtractor) -> None:
        self._extractor, self._estimator = extractor, ParallaxEstimator()
        self._detection: Detection | None = None
        self._keyframes: list[_Keyframe] = []  # The first and the latest.
        self._yaws: list[float] = []
        self._motions: list[Parallax] = []
        self._profile_yaw = 0.0  # Nonzero from the loss of tracking until the head faces the camera again.

    def add_frame(self, image: LazyImage) -> FrontalView | None:
        """Return the face if it is a new frontal view. The caller must check that all such views are one person."""
        detection = self._follow_face(image)
        if (latest := detection or self._detection) is None:
            return None
        self._detection = latest
        image.ensure_resolution(latest.transform.eye_distance / _MIN_DECODED_EYE_DISTANCE)
        view = extract_view(image.gray_pyramid, latest.transform)
        if not self._keyframes:
            self._keyframes = [_Keyframe(view, 0, is_detected=True, is_frontal=True)]
            return FrontalView(latest, 0)
        keyframe = self._keyframes[-1]
        motion = self._estimator.measure_parallax(keyframe.view, view)
        self._yaws.append(yaw := self._estimate_yaw(view, motion, is_detected=detection is not None))
        if abs(motion.yaw) < _KEYFRAME_YAW and motion.correlation >= _MIN_TRACKING_CORRELATION:
            return None
        is_frontal = detection is not None and abs(yaw) <= _MAX_FRONTAL_YAW
        # Depth counts only next to a view whose identity is checked, so that one head cannot lend it to a photo.
        is_attributed = detection and keyframe.is_detected and (is_frontal or keyframe.is_frontal)
        if is_attributed and motion.correlation >= _MIN_RELIEF_CORRELATION and abs(motion.yaw) >= _KEYFRAME_YAW:
            self._motions.append(motion)
        self._keyframes[1:] = [_Keyframe(view, yaw, detection is not None, is_frontal)]
        # A cut to another person looks like a sudden turn to profile, so that view's identity is checked too.
        is_sudden = detection is not None and self._profile_yaw != 0 and abs(keyframe.yaw) <= MAX_CENTERED_YAW
        return FrontalView(latest, yaw) if is_frontal or is_sudden else None

    def list_turns(self) -> list[Step]:
        return segment_turns(self._yaws)

    def measure_relief(self) -> float:
        """Return 0 if the face moved as a plane does, or not at all."""
        return measure_relief(self._motions) if len(self._motions) >= _MIN_RELIEF_MOTION_COUNT else 0

    def _follow_face(self, image: LazyImage) -> Detection | None:
        scan, previous = self._extractor.start_scan(image), self._detection
        if previous is None:
            return next((scan.detections[0] for _ in scan.scan_levels() if scan.confident_count), None)
        scan.verify_predictions([previous.transform])
        if not scan.confident_count:
            scan.scan_region(BoundingBox.from_transform(previous.transform, image.width, image.height))

        def compute_jump(detection: Detection) -> float:
            return abs(previous.transform.compute_offset_to(detection.transform)[0])

        nearby = (each for each in scan.detections if each.is_confident and compute_jump(each) <= _MAX_JUMP)
        return min(nearby, key=compute_jump, default=None)

    def _estimate_yaw(self, view: ByteArray, motion: Parallax, *, is_detected: bool) -> float:
        """Add `motion` to the keyframe's yaw. That drifts, so a comparison with the first view overrides it."""
        yaw = self._keyframes[-1].yaw + motion.yaw
        is_lost = motion.correlation < _MIN_TRACKING_CORRELATION and abs(yaw) > _MIN_DEPARTURE_YAW
        if is_lost and not self._profile_yaw:
            self._profile_yaw = math.copysign(_PROFILE_YAW, yaw)
        if is_detected and len(self._keyframes) > 1:
            absolute = self._estimator.measure_parallax(self._keyframes[0].view, view)
            if absolute.correlation >= (_MIN_RETURN_CORRELATION if self._profile_yaw else _MIN_ABSOLUTE_CORRELATION):
                self._profile_yaw = 0
                self._keyframes[-1] = self._keyframes[-1]._replace(yaw=absolute.yaw - motion.yaw)
                return absolute.yaw
        return self._profile_yaw or yaw


def segment_turns(yaws: Sequence[float]) -> list[Step]:
    """Return the side of each excursion from the center. The camera sees a turn to the left as positive."""
    yaws = [max(-_PROFILE_YAW, min(yaw, _PROFILE_YAW)) for yaw in yaws]
    min_turn_yaw = max(_MIN_TURN_YAW, _MIN_TURN_FRACTION * max(map(abs, yaws), default=0))
    steps: list[Step] = []
    peak = trough = 0.0  # The furthest yaw of the current turn, or 0; the nearest to the center since the last one.
    for yaw in yaws:
        if peak and yaw / peak > _RETURN_FRACTION:
            peak = max(peak, yaw, key=abs)
            continue
        trough = min(peak or trough, yaw, key=abs) if yaw * (peak or trough) > 0 else 0
        peak = yaw if abs(yaw - trough) >= min_turn_yaw else 0
        if peak:
            steps.append("left" if peak > 0 else "right")
    return steps[:-1] if peak and yaws[-1] / peak > _UNFINISHED_FRACTION else steps
