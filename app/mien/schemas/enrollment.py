"""Enrollment options and results."""

from typing import Literal

from pydantic import BaseModel, Field

from mien.schemas.common import Box, Problem
from mien.schemas.identification import Candidate
from mien.schemas.liveness import Liveness

PHOTO_BYTES = 25 * 2**20  # The maximum size of a request body that contains images.

Pick = Literal["central", "largest"]


class Enrolment(BaseModel):
    person: str = Field(examples=["e-1042"])
    face_id: int = Field(examples=[17])
    box: Box
    created: bool = Field(description="False if this image was already enrolled for the person.")
    also_matches: Candidate | None = Field(description="Another person whom this face matches: a possible duplicate.")
    liveness: Liveness | None = Field(None, description="Null unless `liveness` was requested.")


class Enrolments(BaseModel):
    results: list[Enrolment | Problem] = Field(description="One result per image, in request order.")
