"""Models that several resources share."""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

Item = TypeVar("Item")  # Public since 0.1.0. `Page` declares its own type parameter.

# The OpenAPI document enumerates these. In Python they are strings, so that a client can read a later server's values.
REASONS = (
    "not_a_face",
    "too_small",
    "too_dark",
    "blurred",
    "occluded",
    "already_named",
    "presentation_attack",
    "same_image",
    "too_close",
    "no_color",
    "no_face",
    "wrong_turns",
    "face_changed",
)
RESOURCES = ("collection", "person", "face", "model", "job", "key", "stream", "webhook", "challenge")
Reason = Annotated[str, WithJsonSchema({"type": "string", "enum": REASONS})]
Resource = Annotated[str, WithJsonSchema({"type": "string", "enum": RESOURCES})]


class Request(BaseModel):
    # Unknown fields are rejected, so that a misspelled field cannot look like a successful update.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Page[Item](BaseModel):
    items: list[Item]
    next_cursor: str | None = Field(description="The `cursor` of the next page. Null on the last page.")


class Box(BaseModel):
    """A bounding box in pixels of the original image, after its EXIF orientation is applied."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"x": 212, "y": 96, "width": 180, "height": 180}]})

    x: int
    y: int
    width: int
    height: int


class Problem(BaseModel):
    """An error response, as RFC 9457 problem details."""

    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    code: str = Field(description="A stable, machine-readable error code.", examples=["no_face"])
    detail: str = Field(description="A human-readable explanation.", examples=["No face was detected in the image."])
    boxes: list[Box] | None = Field(None, description="With `multiple_faces`: the detected faces. Send one as `box`.")
    reason: Reason | None = Field(None, description="With `poor_quality`: the quality check that failed.")
    columns: list[str] | None = Field(None, description="With an error about a roster's columns: their names.")
    affected_people: int | None = Field(
        None, description="With an unconfirmed `retention_days`: the `confirm` to send."
    )
    overdue_people: int | None = Field(None, description="How many of `affected_people` would be erased at once.")
    resource: Resource | None = Field(None, description="With `not_found`: the kind of resource that is missing.")


class Health(BaseModel):
    status: Literal["live", "ready"]
    detector: str = Field(examples=["yunet"])
    version: str


EncryptionStatus = Literal["off", "converting", "on"]


class Encryption(BaseModel):
    status: EncryptionStatus = Field(description="Whether the stored data is encrypted.")
