"""When a person expires: at their own `expires_at`, or else `retention_days` after they were added."""

import time

from sqlalchemy import Connection, bindparam, func, select

from mien.store.compiled_query import CompiledQuery
from mien.store.records import SECONDS_PER_DAY, CollectionRecord
from mien.store.tables import collections, events, people

_RETENTION_DAYS = select(collections.c.retention_days).where(collections.c.id == people.c.collection_id)
# Null if the person never expires.
EXPIRES_AT = func.coalesce(
    people.c.expires_at, people.c.created_at + _RETENTION_DAYS.correlate(people).scalar_subquery() * SECONDS_PER_DAY
)
IS_UNEXPIRED = func.coalesce(bindparam("now") < EXPIRES_AT, True)

_SELECT_IDS = select(people.c.id).limit(bindparam("limit"))
# The addition keeps SQLite from scanning the collection by its primary key.
_SELECT_PAST_OWN_EXPIRY = CompiledQuery(
    int,
    _SELECT_IDS.where(
        people.c.collection_id + 0 == bindparam("collection_id"), people.c.expires_at <= bindparam("time")
    ),
)
_SELECT_ADDED_BEFORE = CompiledQuery(
    int,
    _SELECT_IDS.where(
        people.c.collection_id == bindparam("collection_id"),
        people.c.expires_at.is_(None),
        people.c.created_at <= bindparam("time"),
    ),
)
# Each is one index lookup. For an EXISTS with a correlated bound, PostgreSQL may scan the table instead.
_OLDEST_PERSON_TIME = (
    select(people.c.created_at)
    .where(people.c.collection_id == collections.c.id, people.c.expires_at.is_(None))
    .order_by(people.c.expires_at, people.c.collection_id, people.c.created_at)
    .limit(1)
    .scalar_subquery()
)
_OLDEST_EVENT_TIME = select(func.min(events.c.at)).where(events.c.collection_id == collections.c.id).scalar_subquery()
_SELECT_DUE_COLLECTIONS = CompiledQuery(
    int,
    select(collections.c.id).where(
        collections.c.name.is_not(None),
        collections.c.id.in_(select(people.c.collection_id).where(people.c.expires_at <= bindparam("time")))
        | (
            collections.c.retention_days.is_not(None)
            & (bindparam("time") - collections.c.retention_days * SECONDS_PER_DAY >= _OLDEST_PERSON_TIME)
        )
        | (bindparam("time") - collections.c.event_retention_days * SECONDS_PER_DAY > _OLDEST_EVENT_TIME),
    ),
)


def list_due_collection_ids(connection: Connection) -> list[int]:
    """Return the collections that have an expired person or event, in one query however many collections there are."""
    return _SELECT_DUE_COLLECTIONS.fetch_all(connection, time=time.time())


def list_expired_ids(connection: Connection, collection: CollectionRecord, limit: int) -> list[int]:
    now = time.time()
    ids = _SELECT_PAST_OWN_EXPIRY.fetch_all(connection, collection_id=collection.id, time=now, limit=limit)
    if ids or collection.retention_days is None:
        return ids
    cutoff = now - collection.retention_days * SECONDS_PER_DAY
    return _SELECT_ADDED_BEFORE.fetch_all(connection, collection_id=collection.id, time=cutoff, limit=limit)


def count_subject_people(connection: Connection, collection_id: int, retention_days: float) -> tuple[int, int]:
    """Return how many people have no expiry of their own, and how many of them are older than `retention_days`."""
    is_overdue = people.c.created_at <= time.time() - retention_days * SECONDS_PER_DAY
    statement = select(func.count(), func.count().filter(is_overdue))
    statement = statement.where(people.c.collection_id == collection_id, people.c.expires_at.is_(None))
    subject_count, overdue_count = connection.execute(statement).one()
    return subject_count, overdue_count
