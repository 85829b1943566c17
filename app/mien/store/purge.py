"""Deleting collections and models in batches, so that other writers get the write lock in between."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, delete, select

from mien.store import pgvector, vacuum
from mien.store.collections import lock_catalog, mark_deleted
from mien.store.database import Database
from mien.store.events import EventFilter, delete_events
from mien.store.revisions import begin_revision
from mien.store.tables import collections, events, model_files, models, people, templates

_PERSON_BATCH_SIZE = 500
_EVENT_BATCH_SIZE = 1000
_TEMPLATE_BATCH_SIZE = 5000


def list_due_collection_ids(connection: Connection) -> Sequence[int]:
    is_due = collections.c.name.is_(None) & (collections.c.purge_at <= time.time())
    return connection.scalars(select(collections.c.id).where(is_due)).all()


def purge_collection_batch(database: Database, collection_id: int) -> bool:
    """Delete one batch of a hidden collection, and return whether more remains."""
    collection_filter = people.c.collection_id == collection_id
    with database.begin_write() as connection:
        # The row lock excludes other purges, and a stalled restore that resumes.
        lock_statement = select(collections.c.id).where(collections.c.id == collection_id).with_for_update()
        if not connection.scalar(lock_statement) or collection_id not in list_due_collection_ids(connection):
            return False
        mark_deleted(connection, collection_id)
        if ids := connection.scalars(select(people.c.id).where(collection_filter).limit(_PERSON_BATCH_SIZE)).all():
            connection.execute(delete(people).where(collection_filter, people.c.id.in_(ids)))
            vacuum.request_vacuum(connection)
            return True
        event_ids = select(events.c.id).where(events.c.collection_id == collection_id).limit(_EVENT_BATCH_SIZE)
        if ids := connection.scalars(event_ids).all():
            delete_events(connection, collection_id, EventFilter(ids=ids))
            return True
        connection.execute(delete(collections).where(collections.c.id == collection_id))
        _delete_unused_model_files(connection)
    pgvector.drop_unused_indexes(database)
    return False


def purge_model_batch(database: Database, collection_id: int, model_id: int, after_id: int) -> int | None:
    """Delete one batch of an inactive model's templates. Return the next `after_id`, or None once the model is gone."""
    model_filter = (templates.c.collection_id == collection_id) & (templates.c.model_id == model_id)
    with begin_revision(database, collection_id) as revision:
        connection = revision.connection
        if revision.collection.model_id == model_id:
            return None
        statement = select(templates.c.face_id).where(model_filter, templates.c.face_id > after_id)
        if ids := connection.scalars(statement.order_by(templates.c.face_id).limit(_TEMPLATE_BATCH_SIZE)).all():
            connection.execute(delete(templates).where(model_filter, templates.c.face_id.between(ids[0], ids[-1])))
            return ids[-1]
        connection.execute(delete(models).where(models.c.collection_id == collection_id, models.c.id == model_id))
        _delete_unused_model_files(connection)
    pgvector.drop_unused_indexes(database)
    return None


def _delete_unused_model_files(connection: Connection) -> None:
    lock_catalog(connection)
    connection.execute(delete(model_files).where(model_files.c.digest.not_in(select(models.c.digest))))
    vacuum.request_vacuum(connection)
