"""The result of face extraction."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from mien.imaging.crop import Crop
from mien.imaging.transform import SimilarityTransform
from mien.matching.calibration import Capture
from mien.schemas.liveness import Liveness
from mien.vision.quality import FaceQuality

# A face's square bounding box, from the forehead to the chin, in face coordinates.
BOX_SIDE = 2.4
BOX_CENTER = 0.4j


class BoundingBox(NamedTuple):
    """In pixels of the original image, after its EXIF orientation is applied."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def from_transform(cls, transform: SimilarityTransform, image_width: int, image_height: int) -> Self:
        """Return the box of the face at `transform`, clipped to the image."""
        center, half_side = transform.map_point(BOX_CENTER), transform.eye_distance * BOX_SIDE / 2
        x = min(max(round(center.real - half_side), 0), image_width - 1)
        y = min(max(round(center.imag - half_side), 0), image_height - 1)
        right = min(max(round(center.real + half_side), x + 1), image_width)
        bottom = min(max(round(center.imag + half_side), y + 1), image_height)
        return cls(x, y, right - x, bottom - y)

    def compute_center_distance(self, image_width: int, image_height: int) -> float:
        """Return the distance from the center of the box to the center of the image."""
        return math.hypot(self.x + (self.width - image_width) / 2, self.y + (self.height - image_height) / 2)

    def compute_iou(self, other: BoundingBox) -> float:
        """Return the intersection over union."""
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        if width <= 0 or height <= 0:
            return 0.0
        return width * height / (self.width * self.height + other.width * other.height - width * height)


@dataclass(frozen=True)
class AlignedFace:
    box: BoundingBox
    crop: Crop
    rejection_reason: str | None  # A key of REJECTION_MESSAGES or LIVENESS_MESSAGES. None if the face may match.
    quality_warning: str | None  # The same, under the strictest limits.
    condition_score: float  # See `CaptureCondition.score`.
    transform: SimilarityTransform
    quality: FaceQuality
    liveness: Liveness | None = None  # Set by `LivenessCheck.check_face`.

    @property
    def capture(self) -> Capture:
        return Capture(self.crop, self.condition_score)


class Extraction(NamedTuple):
    faces: list[AlignedFace]  # Largest first.
    face_count: int  # `faces`, plus the confident detections beyond `max_faces`. The scan may have stopped early.
