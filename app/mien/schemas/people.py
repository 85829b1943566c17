"""People and their enrolled faces."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from mien.schemas.common import Box, Request
from mien.schemas.fields import ExpiryTime, Metadata, PersonId, Text

MERGE_PATCH = "application/merge-patch+json"


class Face(BaseModel):
    face_id: int
    person: str
    box: Box
    created_at: datetime


class Person(BaseModel):
    person: str = Field(examples=["e-1042"])
    metadata: dict[str, Any]
    faces: int = Field(description="The number of enrolled faces.")
    first_face_id: int | None
    created_at: datetime
    expires_at: datetime | None = Field(
        None, description="Their own expiry, or else the one from the collection's `retention_days`."
    )
    version: str = Field("", description="Changes with their faces or metadata, and if the id passes to someone else.")


class FittedModel(BaseModel):
    """A retained model that an erasure would withdraw."""

    id: int
    active: bool = Field(description="The active model is refitted. Any other is deleted.")


class NewPerson(Request):
    person: PersonId
    metadata: Metadata = Field(default={})
    expires_at: ExpiryTime | None = None


class PersonChange(Request):
    person: PersonId | None = Field(None, description="The new id.")
    merge: bool = Field(False, description="If a person with the new id exists, move the faces to that person.")
    metadata: Metadata | None = Field(
        None, description="Replaces the stored metadata. In a merge patch it is merged, and null removes."
    )
    expires_at: ExpiryTime | None = Field(None, description="Null returns to the collection's `retention_days`.")
    version: Text | None = Field(None, description="Refuse the change unless the person has this `version`.")
    target_version: Text | None = Field(
        None, description="Refuse the change unless someone has the new id, and this `version`."
    )
