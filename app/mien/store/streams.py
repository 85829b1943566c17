"""Camera streams, and their leases. No other module reads or writes a stream's URL."""

import time
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from mien.errors import NotFound
from mien.schemas.streams import NewStream, StreamChange, StreamState
from mien.store.encryption import STREAM_URL, RowKey, get_cipher, get_write_cipher
from mien.store.records import fetch_records, get_columns
from mien.store.tables import collections, stream_replicas, streams
from mien.store.vacuum import request_vacuum

LEASE_SECONDS = 8.0


class StreamRecord(NamedTuple):
    id: int
    collection_id: int
    collection_name: str
    name: str
    url: str
    enabled: bool
    require_liveness: bool
    version: int  # Increases with each change of the settings above.
    replica_id: str | None
    leased_until: float
    state: StreamState
    frame_rate: float
    last_error: str | None
    created_at: float

    @property
    def lessee_id(self) -> str | None:
        return self.replica_id if self.leased_until > time.time() else None


class StreamStatus(NamedTuple):
    state: StreamState = "connecting"
    frame_rate: float = 0.0
    last_error: str | None = None


_SELECT = (
    select(*get_columns(StreamRecord, streams, collection_name=collections.c.name.label("collection_name")))
    .join_from(streams, collections)
    .where(collections.c.name.is_not(None))
)


def insert_stream(connection: Connection, collection_id: int, stream: NewStream) -> None:
    values = _encode_url(connection, stream.model_dump(), (collection_id, stream.name)) | StreamStatus()._asdict()
    connection.execute(
        insert(streams).values(collection_id=collection_id, version=0, leased_until=0, created_at=time.time(), **values)
    )


def update_stream(connection: Connection, stream_id: int, change: StreamChange) -> None:
    key = connection.execute(select(streams.c.collection_id, streams.c.name).where(streams.c.id == stream_id)).first()
    if key is None:
        return
    values = _encode_url(connection, change.model_dump(exclude_none=True), tuple(key)) | StreamStatus()._asdict()
    connection.execute(update(streams).where(streams.c.id == stream_id).values(version=streams.c.version + 1, **values))
    request_vacuum(connection)


def delete_stream(connection: Connection, stream_id: int) -> None:
    connection.execute(delete(streams).where(streams.c.id == stream_id))
    request_vacuum(connection)


def get_stream(connection: Connection, collection_id: int, name: str) -> StreamRecord:
    if not (records := _fetch_streams(connection, streams.c.collection_id == collection_id, streams.c.name == name)):
        raise NotFound(f"There is no stream '{name}'.", resource="stream")
    return records[0]


def list_streams(connection: Connection, collection_id: int, after_id: int = 0) -> list[StreamRecord]:
    return _fetch_streams(connection, streams.c.collection_id == collection_id, streams.c.id > after_id)


def list_enabled_streams(connection: Connection) -> list[StreamRecord]:
    return _fetch_streams(connection, streams.c.enabled)


def register_replica(connection: Connection, replica_id: str) -> list[str]:
    """Record that the replica is alive, and return the ids of all that are."""
    now, columns = time.time(), stream_replicas.c
    statement = update(stream_replicas).where(columns.id == replica_id).values(alive_until=now + LEASE_SECONDS)
    if not connection.execute(statement).rowcount:
        connection.execute(delete(stream_replicas).where(columns.alive_until < now))
        connection.execute(insert(stream_replicas).values(id=replica_id, alive_until=now + LEASE_SECONDS))
    return list(connection.scalars(select(columns.id).where(columns.alive_until >= now)))


def unregister_replica(connection: Connection, replica_id: str) -> None:
    connection.execute(update(streams).where(streams.c.replica_id == replica_id).values(leased_until=0))
    connection.execute(delete(stream_replicas).where(stream_replicas.c.id == replica_id))


def acquire_lease(connection: Connection, stream: StreamRecord, replica_id: str, status: StreamStatus) -> bool:
    """Take or renew the lease. Return False if another replica has it, or if the stream has changed since `stream`."""
    now = time.time()
    is_available = (streams.c.replica_id == replica_id) | (streams.c.leased_until < now)
    statement = update(streams).where(streams.c.id == stream.id, streams.c.version == stream.version, is_available)
    values = {"replica_id": replica_id, "leased_until": now + LEASE_SECONDS, **status._asdict()}
    return bool(connection.execute(statement.values(values)).rowcount)


def release_lease(connection: Connection, stream_id: int, replica_id: str) -> None:
    is_leased = (streams.c.id == stream_id) & (streams.c.replica_id == replica_id)
    connection.execute(update(streams).where(is_leased).values(leased_until=0))


def _fetch_streams(connection: Connection, *conditions: ColumnElement[bool]) -> list[StreamRecord]:
    cipher = get_cipher(connection)
    records: list[Any] = fetch_records(connection, StreamRecord, _SELECT.where(*conditions).order_by(streams.c.id))
    # A URL that fails authentication becomes empty, so that only its own stream fails.
    urls = [STREAM_URL.decrypt_or_report(cipher, each.url, (each.collection_id, each.name)) or b"" for each in records]
    return [record._replace(url=url.decode()) for record, url in zip(records, urls, strict=True)]


def _encode_url(connection: Connection, values: dict[str, Any], key: RowKey) -> dict[str, Any]:
    if "url" not in values:
        return values
    return values | {"url": STREAM_URL.encrypt(get_write_cipher(connection), values["url"].encode(), key)}
