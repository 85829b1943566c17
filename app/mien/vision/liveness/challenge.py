"""The evidence in the recording of a challenge, and the decision whether it shows one live person."""

from collections.abc import Sequence
from typing import NamedTuple

from mien.imaging.image import ImageSource, LazyImage
from mien.schemas.challenges import Step
from mien.schemas.liveness import Liveness
from mien.vision.extractor import FaceExtractor
from mien.vision.face import AlignedFace
from mien.vision.liveness.head_turns import MAX_CENTERED_YAW, MIN_RELIEF, HeadTurnReader
from mien.vision.liveness.passive import PRESENTATION_ATTACK_REASON, LivenessCheck, fuse_liveness
from mien.vision.quality import QualityLimits


class _Sample(NamedTuple):
    face: AlignedFace
    yaw: float


class ChallengeRecording:
    """Takes the frames in order. `check` adds the passive layer. Not thread-safe."""

    def __init__(
        self, extractor: FaceExtractor, limits: QualityLimits, check: LivenessCheck | None, *, color: bool
    ) -> None:
        self._extractor, self._limits, self._check = extractor, limits, check
        self._color = color or check is not None
        self._samples: list[_Sample] = []
        self._frame_liveness: list[Liveness] = []
        self.reader = HeadTurnReader(extractor)

    def add_frame(self, source: bytes | ImageSource) -> None:
        image = LazyImage(source, color=self._color)
        if view := self.reader.add_frame(image):
            face = self._extractor.extract_detected_face(image, view.detection, self._limits)
            self._samples.append(_Sample(face, view.yaw))
            if self._check:
                self._frame_liveness.append(self._check.assess_liveness(image, face.transform))

    def list_faces(self) -> list[AlignedFace]:
        """Return the frontal views, the best probe first."""

        def rank_sample(sample: _Sample) -> tuple[bool, bool, float]:
            face = sample.face
            return abs(sample.yaw) > MAX_CENTERED_YAW, face.rejection_reason is not None, -face.quality.sharpness

        return [sample.face for sample in sorted(self._samples, key=rank_sample)]

    def fuse_liveness(self) -> Liveness | None:
        if self._check is None or not self._frame_liveness:
            return None
        return fuse_liveness(self._frame_liveness, self._check.policy.threshold)

    def find_failure(self, steps: Sequence[Step]) -> str | None:
        """Return why the recording is no live answer to `steps`. It does not compare the faces."""
        if not self._samples:
            return "no_face"
        if (liveness := self.fuse_liveness()) and not liveness.is_live:
            return liveness.reason
        if self.reader.measure_relief() < MIN_RELIEF:
            return PRESENTATION_ATTACK_REASON
        return None if self.reader.list_turns() == list(steps) else "wrong_turns"
