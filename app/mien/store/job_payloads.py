"""The JSON in `jobs.request` and `jobs.result`. Field names, or their aliases, are a stored format."""

from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from mien.schemas import ModelSwitch

type JobKind = Literal["retrain", "activate", "duplicates"]
type JobState = Literal["queued", "running", "succeeded", "failed"]

MODEL_JOB_KINDS: tuple[JobKind, ...] = ("retrain", "activate")  # A collection runs one of these at a time.


class _Payload(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class RetrainRequest(_Payload):
    kind: ClassVar[JobKind] = "retrain"

    engine: str
    parameters: dict[str, Any]
    force: bool
    starter: bool
    # Set when the service itself replaces a model that was fitted on an erased face.
    invalidated_model_id: int | None = Field(default=None, validation_alias="erasure", serialization_alias="erasure")


class ActivateRequest(_Payload):
    kind: ClassVar[JobKind] = "activate"

    model: int


class DuplicatesRequest(_Payload):
    kind: ClassVar[JobKind] = "duplicates"


class FacePair(NamedTuple):
    distance: float
    face_id: int
    other_face_id: int
    person_id: int | None = None  # None in a result that 0.1.0 stored.
    other_person_id: int | None = None


class DuplicatesResult(_Payload):
    """Holds internal ids and no names, so that it follows later renames, merges and erasures."""

    threshold: float
    pairs: list[FacePair]


type JobRequest = RetrainRequest | ActivateRequest | DuplicatesRequest
type JobResult = ModelSwitch | DuplicatesResult

PAYLOAD_TYPES: dict[JobKind, tuple[type[JobRequest], type[JobResult]]] = {
    "retrain": (RetrainRequest, ModelSwitch),
    "activate": (ActivateRequest, ModelSwitch),
    "duplicates": (DuplicatesRequest, DuplicatesResult),
}
