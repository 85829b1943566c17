"""One type for each kind of row that the store returns. Times are Unix seconds."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Executable, Table

from mien.schemas import EventType, Role
from mien.store.job_payloads import JobRequest, JobResult, JobState

type JsonObject = dict[str, Any]

SECONDS_PER_DAY = 86_400


class CollectionHeader(NamedTuple):
    """The counters of a collection, as a write reads them under its lock."""

    id: int
    name: str
    revision: int
    model_id: int
    person_count: int
    enrolled_person_count: int
    face_count: int


class CollectionRecord(NamedTuple):
    """A collection, with the engine, file digest and fixed thresholds of its active model."""

    id: int
    name: str
    revision: int
    revision_token: int
    model_id: int
    last_model_id: int
    person_count: int
    enrolled_person_count: int  # People who have at least one face.
    face_count: int
    target_fpir: float
    target_fmr: float
    created_at: float
    engine: str
    digest: str
    threshold: float | None
    verify_threshold: float | None
    # The fields of `schemas.CollectionOptions`.
    retention_days: float | None
    event_retention_days: float
    record_searches: bool
    event_images: bool
    require_liveness: bool
    liveness_threshold: float
    liveness_classifier: str | None
    public_metadata_keys: list[str]


class CollectionState(NamedTuple):
    id: int
    name: str
    revision_token: int
    model_id: int
    face_count: int


class ChangeRecord(NamedTuple):
    revision: int
    revision_token: int
    added_face_ids: list[int]
    removed_face_ids: list[int]


class PersonRecord(NamedTuple):
    id: int
    name: str  # The caller's own id for the person.
    metadata: JsonObject
    created_at: float
    expires_at: float | None = None  # Their own, which overrides the collection's `retention_days`.


class PersonSummary(NamedTuple):
    id: int
    name: str
    metadata: JsonObject
    created_at: float
    face_count: int
    first_face_id: int | None
    last_face_id: int | None
    expires_at: float | None  # Their own, or by the collection's `retention_days`.


class FaceRecord(NamedTuple):
    id: int
    person_id: int
    digest: bytes  # SHA-256 of the uploaded image.
    box: Sequence[int]  # x, y, width, height
    created_at: float


class NamedFace(NamedTuple):
    id: int
    person_id: int
    box: Sequence[int]
    created_at: float
    name: str


class FaceWithCrop(NamedTuple):
    id: int
    person_id: int
    digest: bytes
    box: Sequence[int]
    created_at: float
    jpeg: bytes


class FaceReference(NamedTuple):
    face_id: int
    person_id: int


class FaceOwner(NamedTuple):
    face_id: int
    name: str
    expires_at: float | None

    def is_unexpired(self) -> bool:
        return self.expires_at is None or self.expires_at > time.time()


class TemplateRecord(NamedTuple):
    face_id: int
    person_id: int
    template: bytes | None  # None if the face has none under this model.


class ModelRecord(NamedTuple):
    collection_id: int
    id: int
    engine: str
    digest: str  # SHA-256 of the model file.
    parameters: JsonObject
    prior: dict[str, float]
    fitted_face_count: int
    comparison: JsonObject | None
    threshold: float | None
    verify_threshold: float | None
    invalidated_at: float | None
    created_at: float


class JobRecord(NamedTuple):
    id: str
    collection_id: int
    collection_name: str
    revision: int
    state: JobState
    step: str
    progress: float
    attempt: int
    crash_count: int
    error: str | None
    created_at: float
    request: JobRequest
    result: JobResult | None


class EventRecord(NamedTuple):
    id: int
    type: EventType
    at: float
    person_id: int | None
    person: str | None
    stream: str | None
    details: JsonObject
    has_image: bool


class KeyRecord(NamedTuple):
    id: int
    name: str
    role: Role
    collection: str | None
    revoked: bool


class AuditRecord(NamedTuple):
    id: int
    at: float
    key_id: int | None
    key_name: str
    action: str
    collection: str | None
    person: str | None
    subject: int | None


def get_columns(
    record_type: type[NamedTuple], *tables: Table, **overrides: ColumnElement[Any]
) -> list[ColumnElement[Any]]:
    """Return a column for each field of `record_type`: from `overrides`, or else the first table that has its key."""
    columns = {column.key: column for table in reversed(tables) for column in table.c} | overrides
    return [columns[field] for field in record_type._fields]


def fetch_records[Row](connection: Connection, row_type: Callable[..., Row], statement: Executable) -> list[Row]:
    return [row_type(*row) for row in connection.execute(statement)]


def fetch_record[Row](connection: Connection, row_type: Callable[..., Row], statement: Executable) -> Row | None:
    row = connection.execute(statement).first()
    return None if row is None else row_type(*row)
