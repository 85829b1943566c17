"""Results of 1:N identification and 1:1 verification."""

from typing import Any

from pydantic import BaseModel, Field

from mien.schemas.common import Box, Reason
from mien.schemas.liveness import LIVENESS_FIELD, Liveness

PUBLIC_METADATA_FIELD = Field(
    None,
    description="The matched person's values for the collection's `public_metadata_keys`. Null without a match.",
    examples=[{}],
)


class Candidate(BaseModel):
    person: str = Field(examples=["e-1042"])
    face_id: int = Field(description="The person's enrolled face that is nearest to the probe.", examples=[17])
    distance: float = Field(examples=[0.42])


class FoundFace(BaseModel):
    box: Box
    match: str | None = Field(
        description="The matched person's id. Null if the face is unknown or was rejected.", examples=["e-1042"]
    )
    metadata: dict[str, Any] | None = PUBLIC_METADATA_FIELD
    reason: Reason | None = Field(
        description="Why there is no match: `too_small`, `blurred`, `too_dark`, `occluded`, `not_a_face` or "
        "`already_named`. Null for a match, and for a good photo of an unknown person.",
        examples=[None],
    )
    threshold: float = Field(description="The distance that this face had to meet.", examples=[0.66])
    candidates: list[Candidate] = Field(
        description="Distinct people, nearest first. A candidate is not a match decision; use `match`."
    )
    liveness: Liveness | None = LIVENESS_FIELD


class Identification(BaseModel):
    engine: str = Field(examples=["mslbp"])
    model: int = Field(examples=[3])
    threshold: float = Field(description="The highest threshold that any face can get.", examples=[0.71])
    faces: list[FoundFace] = Field(description="The detected faces, largest first.")
    face_count: int = Field(
        description="The number of faces seen in the image, which can exceed `max_faces`. It is a lower bound if "
        "detection stopped at `max_faces`.",
        examples=[1],
    )


class Verification(BaseModel):
    person: str = Field(examples=["e-1042"])
    match: bool
    distance: float | None = Field(
        description="Null for a non-match if the API key has the `identify` role.", examples=[0.42]
    )
    threshold: float = Field(examples=[0.74])
    metadata: dict[str, Any] | None = PUBLIC_METADATA_FIELD
    reason: Reason | None = Field(description="The quality check that the face failed, if any.", examples=[None])
    box: Box
    engine: str = Field(examples=["mslbp"])
    model: int = Field(examples=[3])
    liveness: Liveness | None = LIVENESS_FIELD
