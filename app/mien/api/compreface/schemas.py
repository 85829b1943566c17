"""The request and response bodies of CompreFace's API."""

from typing import Annotated, Self
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, Field

from mien import schemas
from mien.schemas.fields import PersonId

MATCH_SIMILARITY = 0.6  # The similarity that Double Take counts as a match. The threshold maps to it.
MAX_RESULT_COUNT = 100  # Of faces in a photo, and of subjects for a face.
UNKNOWN_SUBJECT = "unknown"  # For a face without a match. Viseron reads the first subject of every face.

_BLANK_IS_NONE = BeforeValidator(lambda value: value or None)  # compreface-sdk sends `?limit=` and `?subject=`.
OptionalCount = Annotated[Annotated[int, Field(ge=0, le=10**7)] | None, _BLANK_IS_NONE]
OptionalSubject = Annotated[PersonId | None, _BLANK_IS_NONE]


def compute_similarity(distance: float, threshold: float) -> float:
    """Map a distance to 1 at zero, and MATCH_SIMILARITY at `threshold`. As in CompreFace, a clear match stays high."""
    if distance > threshold:
        return round(min(MATCH_SIMILARITY - 0.01, MATCH_SIMILARITY * (threshold / distance) ** 4), 5)
    return round(1 - (1 - MATCH_SIMILARITY) * (distance / threshold) ** 4, 5) if threshold else 1.0


class Failure(BaseModel):
    code: int = Field(examples=[28])
    message: str


class Edges(BaseModel):
    probability: float = Field(description="1, or 0 for what is probably not a face.")
    x_min: int
    y_min: int
    x_max: int
    y_max: int

    @classmethod
    def from_box(cls, box: schemas.Box, reason: str | None) -> Self:
        far_edges = {"x_max": box.x + box.width, "y_max": box.y + box.height}
        return cls(probability=reason != "not_a_face", x_min=box.x, y_min=box.y, **far_edges)


class Prediction(BaseModel):
    subject: str
    similarity: float


class RecognisedFace(BaseModel):
    box: Edges
    subjects: list[Prediction] = Field(
        description="For a face without a match, one subject: `unknown`, with similarity 0."
    )


class Recognition(BaseModel):
    result: list[RecognisedFace]


class ComparedFace(BaseModel):
    box: Edges
    subject: str | None = Field(description="An identify key sees it only for a match.")
    similarity: float


class FaceComparison(BaseModel):
    result: list[ComparedFace]


class Example(BaseModel):
    image_id: UUID = Field(description="Mien's `face_id`, written as a UUID.")
    subject: str

    @classmethod
    def from_face(cls, face: schemas.Face | schemas.Enrolment) -> Self:
        return cls(image_id=UUID(int=face.face_id), subject=face.person)


class Examples(BaseModel):
    faces: list[Example]
    page_number: int
    page_size: int
    total_pages: int
    total_elements: int


class Subject(BaseModel):
    subject: PersonId


class Subjects(BaseModel):
    subjects: list[str]


class Updated(BaseModel):
    updated: bool


class Deleted(BaseModel):
    deleted: int
