"""The revision counter that orders every write to a collection, and the change log from which replicas refresh."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from mien.errors import NotFound
from mien.store.compiled_query import CompiledQuery, CompiledStatement
from mien.store.database import Database
from mien.store.records import ChangeRecord, CollectionHeader, CollectionRecord, get_columns
from mien.store.tables import changes, collections

_RETAINED_CHANGE_COUNT = 20_000  # A replica that falls further behind reloads the collection.
_PRUNE_INTERVAL_REVISIONS = 100

_UPDATE_COLLECTION = update(collections).where(collections.c.id == bindparam("collection_id"))
_INCREMENT_REVISION = CompiledQuery(
    CollectionHeader,
    _UPDATE_COLLECTION.where(collections.c.name.is_not(None))
    .values(revision=collections.c.revision + 1)
    .returning(*get_columns(CollectionHeader, collections)),
    column_keys=[],
)
_UPDATE_COUNTERS = CompiledStatement(
    _UPDATE_COLLECTION, ["revision_token", "person_count", "enrolled_person_count", "face_count"]
)
_INSERT_CHANGE = CompiledStatement(insert(changes))
_SELECT_CHANGES = CompiledQuery(
    ChangeRecord,
    select(*get_columns(ChangeRecord, changes))
    .where(changes.c.collection_id == bindparam("collection_id"), changes.c.revision >= bindparam("revision"))
    .order_by(changes.c.revision),
)


@dataclass
class Revision:
    """One write to a collection, under its row lock. Statements that add or remove faces or people record it here."""

    connection: Connection
    collection: CollectionHeader
    added_face_ids: list[int] = field(default_factory=list)
    removed_face_ids: list[int] = field(default_factory=list)
    person_count_delta: int = 0
    enrolled_person_count_delta: int = 0


@contextmanager
def begin_revision(database: Database, collection_id: int) -> Iterator[Revision]:
    """Yield a revision in a transaction of its own."""
    with database.begin_write() as connection, append_revision(connection, collection_id) as revision:
        yield revision


@contextmanager
def append_revision(connection: Connection, collection_id: int) -> Iterator[Revision]:
    """Yield a revision in the open transaction. Updating the collection's row first makes revisions commit in order."""
    if (collection := _INCREMENT_REVISION.fetch_first(connection, collection_id=collection_id)) is None:
        raise NotFound("The collection has just been deleted.", resource="collection")
    yield (revision := Revision(connection, collection))
    change = ChangeRecord(
        collection.revision, generate_revision_token(), revision.added_face_ids, revision.removed_face_ids
    )
    _UPDATE_COUNTERS.execute(
        connection,
        collection_id=collection_id,
        revision_token=change.revision_token,
        person_count=collection.person_count + revision.person_count_delta,
        enrolled_person_count=collection.enrolled_person_count + revision.enrolled_person_count_delta,
        face_count=collection.face_count + len(change.added_face_ids) - len(change.removed_face_ids),
    )
    insert_change(connection, collection_id, change)
    if collection.revision % _PRUNE_INTERVAL_REVISIONS == 0:
        is_expired = changes.c.revision < collection.revision - _RETAINED_CHANGE_COUNT
        connection.execute(delete(changes).where(changes.c.collection_id == collection_id, is_expired))


def list_changes_since(connection: Connection, collection: CollectionRecord) -> list[ChangeRecord] | None:
    """Return the changes after `collection.revision`, or None unless the log is contiguous from there."""
    records = _SELECT_CHANGES.fetch_all(connection, collection_id=collection.id, revision=collection.revision)
    if not records or (records[0].revision, records[0].revision_token) != (
        collection.revision,
        collection.revision_token,
    ):
        return None
    return records[1:] if records[-1].revision - collection.revision == len(records) - 1 else None


def generate_revision_token() -> int:
    return secrets.randbits(63)  # Fits a signed BIGINT.


def insert_change(connection: Connection, collection_id: int, change: ChangeRecord) -> None:
    _INSERT_CHANGE.execute(connection, collection_id=collection_id, **change._asdict())
