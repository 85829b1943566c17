"""Sample acquisition: from labeled images to aligned crops, by the same steps as enrollment and identification."""

from dataclasses import dataclass

from mien.errors import MienError, NoFace
from mien.evaluation.dataset import LabeledImage
from mien.imaging.crop import Crop
from mien.imaging.image import LazyImage
from mien.matching.calibration import Capture
from mien.vision import AlignedFace, FaceExtractor
from mien.vision.condition import assess_condition
from mien.vision.quality import select_quality_limits


@dataclass(frozen=True, eq=False)
class AcquiredSample:
    """With a `failure_code`, a gallery image is a failure to enroll, and a probe has no match.

    A probe of poor quality still has a crop, and is ranked.
    """

    image: LabeledImage
    crop: Crop | None
    failure_code: str | None = None
    failure_detail: str = ""
    condition_score: float = 0  # See `CaptureCondition.score`.

    @property
    def capture(self) -> Capture:
        assert self.crop is not None
        return Capture(self.crop, self.condition_score)


@dataclass(frozen=True)
class SampleAcquirer:
    extractor: FaceExtractor
    is_cropped: bool
    uses_color: bool  # Whether the engine reads the probes' color. Enrollment always keeps it.
    has_deep_features: bool = False  # Selects the quality limits.

    def acquire_sample(self, image: LabeledImage, *, is_enrollment: bool) -> AcquiredSample:
        try:
            face = self._extract_face(
                LazyImage(image.path.read_bytes(), color=is_enrollment or self.uses_color), image, is_enrollment
            )
        except MienError as error:
            return AcquiredSample(image, None, error.code, error.detail)
        except OSError as error:
            return AcquiredSample(image, None, "unreadable_image", error.strerror or "")
        if is_enrollment:
            crop = Crop.from_jpeg(face.crop.to_jpeg())  # The service encodes and assesses the stored JPEG.
            return AcquiredSample(image, crop, condition_score=assess_condition(crop).score)
        failure_code = "poor_quality" if face.rejection_reason else None
        return AcquiredSample(image, face.crop, failure_code, face.rejection_reason or "", face.condition_score)

    def _extract_face(self, decoded_image: LazyImage, image: LabeledImage, is_enrollment: bool) -> AlignedFace:
        limits = select_quality_limits(has_deep_features=self.has_deep_features, is_enrollment=is_enrollment)
        if image.eyes:
            return self.extractor.extract_face_at_eyes(decoded_image, *image.eyes, limits=limits)
        if is_enrollment:
            return self.extractor.extract_enrollment_face(
                decoded_image, "central", cropped=self.is_cropped, limits=limits
            )
        if faces := self.extractor.extract_faces(decoded_image, cropped=self.is_cropped, limits=limits):
            return faces[0]
        raise NoFace("No face was found.")
