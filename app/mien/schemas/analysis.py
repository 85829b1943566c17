"""Results of the stateless routes."""

from typing import Literal

from pydantic import BaseModel, Field

from mien.schemas.common import Box, Reason
from mien.schemas.liveness import LIVENESS_FIELD, Liveness

DEFAULT_COMPARE_FMR = 0.001

StarterEngine = Literal["mslbp", "neural"]


class PhotoComparison(BaseModel):
    match: bool
    distance: float = Field(examples=[0.42])
    threshold: float = Field(examples=[0.74])
    reason: Reason | None = Field(
        description="`same_image`, `presentation_attack` or a quality check. Null for a match, and for two people.",
        examples=[None],
    )
    rejected_field: Literal["image", "reference"] | None = Field(
        description="The photo to which `reason` applies.", examples=[None]
    )
    box: Box = Field(description="The face in `image`.")
    reference_box: Box
    engine: str = Field(examples=["neural"])
    liveness: Liveness | None = LIVENESS_FIELD


class Point(BaseModel):
    """In the coordinates of `Box`."""

    x: float
    y: float


class Quality(BaseModel):
    eye_distance: float = Field(description="In pixels.", examples=[64.0])
    brightness: float = Field(description="The mean gray level of the face, from 0 to 255.", examples=[131.5])
    sharpness: float = Field(description="The ratio of fine to coarse detail.", examples=[0.41])
    occlusion: float = Field(description="The probability of a mask or dark lenses.", examples=[0.01])


class DetectedFace(BaseModel):
    box: Box
    left_eye: Point = Field(description="The eye on the left of the upright face as the image shows it.")
    right_eye: Point
    quality: Quality
    reason: Reason | None = Field(
        description="The liveness check that the face fails, or the quality check of the default engine.",
        examples=[None],
    )
    liveness: Liveness | None = LIVENESS_FIELD


class Detections(BaseModel):
    faces: list[DetectedFace] = Field(description="Largest first.")
    face_count: int = Field(description="As in `identify`, it can exceed `max_faces`.", examples=[1])
