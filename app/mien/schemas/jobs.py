"""Background jobs and the result of a duplicate search."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from mien.schemas.common import Request
from mien.schemas.fields import PersonId, Text
from mien.schemas.models import ModelSwitch


class DuplicatePair(BaseModel):
    person: str
    face_id: int
    other: str
    other_face_id: int
    distance: float
    version: str = Field("", description="The `version` of `person`.")
    other_version: str = ""
    has_erased_face: bool = Field(
        False, description="A face that matched has since been erased. Its owner's first face, if any, replaces it."
    )


class PairRejection(Request):
    """Two people who are not duplicates. A version, if given, must be the current one."""

    person: PersonId
    other: PersonId
    version: Text | None = None
    other_version: Text | None = None


class Duplicates(BaseModel):
    threshold: float
    pairs: list[DuplicatePair] = Field(
        description="Nearest first; a search lists at most 1,000. People who have been merged or erased are omitted."
    )
    rejected_count: int = Field(0, description="The number of further pairs, which are marked as different people.")


class Job(BaseModel):
    id: str
    collection: str
    kind: Literal["retrain", "activate", "duplicates"]
    state: Literal["queued", "running", "succeeded", "failed"]
    step: str = Field(examples=["fitting"])
    progress: float = Field(description="The completed fraction, from 0 to 1.")
    result: ModelSwitch | Duplicates | None
    error: str | None
    created_at: datetime
