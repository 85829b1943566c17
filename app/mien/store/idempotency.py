"""Requests that carried an `Idempotency-Key`. A row holds only a digest and a ciphertext."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from mien.store.records import fetch_records, get_columns
from mien.store.tables import idempotent_requests as requests


class RequestRecord(NamedTuple):
    fingerprint: bytes
    response: bytes | None  # None while the request runs, or if its process died.


def insert_request(connection: Connection, digest: bytes, fingerprint: bytes) -> None:
    """Violates the primary key if the request is recorded already."""
    connection.execute(insert(requests).values(digest=digest, fingerprint=fingerprint, created_at=time.time()))


def find_request(connection: Connection, digest: bytes) -> RequestRecord | None:
    statement = select(*get_columns(RequestRecord, requests)).where(requests.c.digest == digest)
    return next(iter(fetch_records(connection, RequestRecord, statement)), None)


def set_response(connection: Connection, digest: bytes, response: bytes) -> None:
    connection.execute(update(requests).where(requests.c.digest == digest).values(response=response))


def delete_request(connection: Connection, digest: bytes) -> None:
    connection.execute(delete(requests).where(requests.c.digest == digest))


def has_requests_before(connection: Connection, created_at: float) -> bool:
    return connection.scalar(select(requests.c.digest).where(requests.c.created_at < created_at).limit(1)) is not None


def delete_requests_before(connection: Connection, created_at: float) -> None:
    connection.execute(delete(requests).where(requests.c.created_at < created_at))
