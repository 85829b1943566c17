"""API keys."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from mien.schemas.common import Request
from mien.schemas.fields import CollectionName, Text

Role = Literal["identify", "enrol", "admin"]


def _normalize_role(role: object) -> object:
    """Accept the US spelling as input. The stored and returned value is `enrol`."""
    return "enrol" if role == "enroll" else role


class NewKey(Request):
    name: Text = Field("", description="A label for the API key, shown in the audit log.", examples=["front door"])
    role: Annotated[Role, BeforeValidator(_normalize_role)]
    collection: CollectionName | None = None


class Key(BaseModel):
    id: int | None = Field(description="Null for the initial admin key, which is not stored in the database.")
    name: str
    role: Role
    collection: str | None
    revoked: bool = False


class IssuedKey(Key):
    key: str = Field(description="The secret. It cannot be retrieved again.")
