"""Collections. One whose name is null is hidden: it is being restored, or awaits its purge."""

import time

from sqlalchemy import Connection, bindparam, func, insert, select, update

from mien.errors import NotFound
from mien.schemas import CollectionOptions
from mien.store.compiled_query import CompiledQuery
from mien.store.records import ChangeRecord, CollectionRecord, CollectionState, JsonObject, fetch_records, get_columns
from mien.store.revisions import Revision, generate_revision_token, insert_change
from mien.store.tables import collections, faces, models, people

PURGE_NOW = 0  # The `purge_at` of a collection whose purge is due, or has begun.
_CATALOG_LOCK_ID = int.from_bytes(b"name")

_SELECT = select(*get_columns(CollectionRecord, collections, models)).join_from(
    collections, models, (models.c.collection_id == collections.c.id) & (models.c.id == collections.c.model_id)
)
_SELECT_BY_NAME = CompiledQuery(CollectionRecord, _SELECT.where(collections.c.name == bindparam("name")))
_SELECT_BY_ID = CompiledQuery(
    CollectionRecord, _SELECT.where(collections.c.id == bindparam("id"), collections.c.name.is_not(None))
)
_SELECT_STATES = CompiledQuery(
    CollectionState, select(*get_columns(CollectionState, collections)).where(collections.c.name.is_not(None))
)
_LOCK_BY_NAME = CompiledQuery(
    int, select(collections.c.id).where(collections.c.name == bindparam("name")).with_for_update(key_share=True)
)


def insert_collection(
    connection: Connection,
    name: str | None,
    *,
    target_fpir: float,
    target_fmr: float,
    model_id: int = 1,
    last_model_id: int = 1,
    revision: int = 0,
    created_at: float | None = None,
    purge_at: float | None = None,
) -> int:
    """Insert an empty collection, and return its id."""
    revision_token = generate_revision_token()
    statement = insert(collections).values(
        name=name,
        purge_at=purge_at,
        revision=revision,
        revision_token=revision_token,
        model_id=model_id,
        last_model_id=last_model_id,
        person_count=0,
        face_count=0,
        target_fpir=target_fpir,
        target_fmr=target_fmr,
        created_at=time.time() if created_at is None else created_at,
    )
    collection_id: int = connection.execute(statement.returning(collections.c.id)).scalar_one()
    insert_change(connection, collection_id, ChangeRecord(revision, revision_token, [], []))
    return collection_id


def find_by_name(connection: Connection, name: str) -> CollectionRecord | None:
    return _SELECT_BY_NAME.fetch_first(connection, name=name)


def get_by_name(connection: Connection, name: str) -> CollectionRecord:
    if (collection := find_by_name(connection, name)) is None:
        raise NotFound(
            f"There is no collection '{name}'. Create it: `mien collections create`, or POST /v1/collections.",
            resource="collection",
        )
    return collection


def get_by_id(connection: Connection, collection_id: int) -> CollectionRecord:
    if (collection := _SELECT_BY_ID.fetch_first(connection, id=collection_id)) is None:
        raise NotFound("The collection has just been deleted.", resource="collection")
    return collection


def list_collections(connection: Connection, after_name: str = "", limit: int | None = None) -> list[CollectionRecord]:
    statement = _SELECT.where(collections.c.name > after_name).order_by(collections.c.name).limit(limit)
    return fetch_records(connection, CollectionRecord, statement)


def list_states(connection: Connection) -> list[CollectionState]:
    """Every process reads this each second, so it omits what `list_collections` joins and parses."""
    return _SELECT_STATES.fetch_all(connection)


def set_targets(revision: Revision, target_fpir: float | None, target_fmr: float | None) -> None:
    """Set the target error rates. None leaves one unchanged."""
    _update_collection(
        revision.connection,
        revision.collection.id,
        target_fpir=target_fpir or collections.c.target_fpir,
        target_fmr=target_fmr or collections.c.target_fmr,
    )


def get_options(collection: CollectionRecord) -> JsonObject:
    """Return the fields of `CollectionOptions`."""
    return CollectionOptions.model_validate(collection, from_attributes=True).model_dump()


def set_options(connection: Connection, collection_id: int, options: CollectionOptions) -> None:
    """Set the fields of `CollectionOptions` that were given explicitly."""
    if values := options.model_dump(include=set(CollectionOptions.model_fields), exclude_unset=True):
        _update_collection(connection, collection_id, **values)


def set_active_model(revision: Revision, model_id: int) -> None:
    _update_collection(revision.connection, revision.collection.id, model_id=model_id)


def allocate_model_id(revision: Revision) -> int:
    """Return the collection's next model id, which is never reused."""
    statement = update(collections).where(collections.c.id == revision.collection.id)
    statement = statement.values(last_model_id=collections.c.last_model_id + 1)
    return revision.connection.execute(statement.returning(collections.c.last_model_id)).scalar_one()


def recount_rows(connection: Connection, collection_id: int) -> None:
    """Set the counters after people and faces were inserted outside a revision."""
    count_people = select(func.count()).where(people.c.collection_id == collection_id)
    count_faces = select(func.count(), func.count(faces.c.person_id.distinct()))
    face_count, enrolled_count = connection.execute(count_faces.where(faces.c.collection_id == collection_id)).one()
    _update_collection(
        connection,
        collection_id,
        person_count=connection.scalar(count_people),
        enrolled_person_count=enrolled_count,
        face_count=face_count,
    )


def publish_collection(connection: Connection, collection_id: int, name: str) -> None:
    _update_collection(connection, collection_id, name=name, purge_at=None)


def mark_deleted(connection: Connection, collection_id: int) -> None:
    """Hide the collection at once. Its rows are purged in the background."""
    _update_collection(connection, collection_id, name=None, purge_at=PURGE_NOW)


def mark_deleted_if_hidden(connection: Connection, collection_id: int) -> None:
    statement = update(collections).where(collections.c.id == collection_id, collections.c.name.is_(None))
    connection.execute(statement.values(purge_at=PURGE_NOW))


def postpone_purge(connection: Connection, collection_id: int, purge_at: float) -> bool:
    """Return False if the purge has already begun."""
    statement = update(collections).where(collections.c.id == collection_id, collections.c.purge_at > PURGE_NOW)
    return connection.execute(statement.values(purge_at=purge_at)).rowcount == 1


def lock_collection(connection: Connection, name: str) -> None:
    """Block other writes to the collection, if it exists, until the commit."""
    _LOCK_BY_NAME.fetch_all(connection, name=name)


def lock_catalog(connection: Connection) -> None:
    """Block other transactions from naming a collection, or storing or dropping a model file, until the commit."""
    if connection.dialect.name == "postgresql":  # SQLite has a single writer.
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_CATALOG_LOCK_ID})")


def _update_collection(connection: Connection, collection_id: int, **values: object) -> None:
    connection.execute(update(collections).where(collections.c.id == collection_id).values(values))
