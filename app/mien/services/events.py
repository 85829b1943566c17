"""Listing and following a collection's events."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from anyio import sleep, to_thread

from mien.errors import MienError, NotFound, Unauthorized
from mien.schemas import Event, EventType, Key, Page
from mien.schemas.fields import to_timestamp
from mien.services.pagination import build_page, parse_integer_cursor
from mien.store import Connection, collections, events, keys, people
from mien.store.database import Database
from mien.store.records import CollectionRecord, EventRecord

_POLL_SECONDS = 0.1
_BATCH_SIZE = 500


class EventQuery(NamedTuple):
    person: str | None = None
    types: Sequence[EventType] = ()
    stream: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Subscription(NamedTuple):
    after_id: int
    events: AsyncIterator[Event]


class EventService:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._last_ids: dict[int, tuple[float, int]] = {}  # By collection id: when it was read, and its last event.

    def list_events(
        self, collection_name: str, query: EventQuery, cursor: str | None, limit: int, *, is_descending: bool
    ) -> Page[Event]:
        with self._database.open_reader() as connection:
            collection = collections.get_by_name(connection, collection_name)
            after_id = parse_integer_cursor(cursor)
            records = _list_records(connection, collection, query, after_id, limit + 1, is_descending=is_descending)
        return build_page(records, limit, lambda each: each.id, lambda each: events.build_event(each, collection_name))

    def get_image(self, collection_name: str, event_id: int) -> bytes:
        with self._database.open_reader() as connection:
            jpeg = events.find_image(connection, collections.get_by_name(connection, collection_name).id, event_id)
        if jpeg is None:
            raise NotFound(f"This collection has no image for event {event_id}.")
        return jpeg

    def subscribe_to_events(
        self, key: Key, collection_name: str, query: EventQuery, after_id: int | None
    ) -> Subscription:
        """Follow the events after `after_id`, or else those from now on."""
        with self._database.open_reader() as connection:
            collection_id = collections.get_by_name(connection, collection_name).id
            last_id = events.get_last_id(connection, collection_id)
        after_id = last_id if after_id is None else min(after_id, last_id)  # A restored backup has lower ids.
        return Subscription(after_id, self._follow_events(key, collection_id, query, after_id))

    async def _follow_events(
        self, key: Key, collection_id: int, query: EventQuery, after_id: int
    ) -> AsyncIterator[Event]:
        with suppress(MienError):  # The client reconnects, and then gets the error as a response.
            while True:
                if await self._poll_last_id(collection_id) <= after_id:
                    await sleep(_POLL_SECONDS)
                    continue
                batch, after_id = await to_thread.run_sync(self._read_batch, key, collection_id, query, after_id)
                for event in batch:
                    yield event

    async def _poll_last_id(self, collection_id: int) -> int:
        """All the subscribers of a collection share one query in each interval."""
        read_time, last_id = self._last_ids.get(collection_id, (float("-inf"), 0))
        if (now := time.monotonic()) - read_time >= _POLL_SECONDS / 2:
            self._last_ids[collection_id] = now, last_id
            last_id = await to_thread.run_sync(self._read_last_id, collection_id)
            self._last_ids[collection_id] = now, last_id
        return last_id

    def _read_last_id(self, collection_id: int) -> int:
        with self._database.open_reader() as connection:
            return events.get_last_id(connection, collection_id)

    def _read_batch(self, key: Key, collection_id: int, query: EventQuery, after_id: int) -> tuple[list[Event], int]:
        """Return the next events, and the next `after_id`."""
        with self._database.begin_snapshot() as connection:
            if key.id is not None and keys.is_revoked(connection, key.id):
                raise Unauthorized("This API key has been revoked.")
            collection = collections.get_by_id(connection, collection_id)
            records = _list_records(connection, collection, query, after_id, _BATCH_SIZE)
            last_id = records[-1].id if len(records) == _BATCH_SIZE else events.get_last_id(connection, collection_id)
        return [events.build_event(record, collection.name) for record in records], last_id


def _list_records(
    connection: Connection,
    collection: CollectionRecord,
    query: EventQuery,
    after_id: int,
    limit: int,
    *,
    is_descending: bool = False,
) -> list[EventRecord]:
    person_id = None
    if query.person is not None:
        person_id = people.find_person_id(connection, collection.id, query.person)
        if person_id is None:
            return []
    since, until = to_timestamp(query.since), to_timestamp(query.until)
    event_filter = events.EventFilter(query.types, person_id, query.stream, since, until)
    return events.list_events(
        connection, collection.id, event_filter, limit, after_id=after_id, is_descending=is_descending
    )
