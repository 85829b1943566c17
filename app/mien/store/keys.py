"""API keys. Only their digests are stored. A key has 256 random bits, so a fast hash is sufficient."""

import hashlib
import secrets
import time

from sqlalchemy import Connection, bindparam, insert, select, update

from mien.errors import NotFound
from mien.schemas import Role
from mien.store.compiled_query import CompiledQuery
from mien.store.records import KeyRecord, fetch_records, get_columns
from mien.store.tables import keys

_SECRET_BYTES = 32

_COLUMNS = get_columns(KeyRecord, keys)
_SELECT_VALID = CompiledQuery(KeyRecord, select(*_COLUMNS).where(keys.c.digest == bindparam("digest"), ~keys.c.revoked))


def generate_secret() -> str:
    return f"mien_{secrets.token_urlsafe(_SECRET_BYTES)}"


def hash_secret(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


def insert_key(connection: Connection, secret: str, name: str, role: Role, collection: str | None) -> KeyRecord:
    statement = insert(keys).values(
        digest=hash_secret(secret), name=name, role=role, collection=collection, revoked=False, created_at=time.time()
    )
    return fetch_records(connection, KeyRecord, statement.returning(*_COLUMNS))[0]


def find_valid_key(connection: Connection, digest: bytes) -> KeyRecord | None:
    return _SELECT_VALID.fetch_first(connection, digest=digest)


def is_revoked(connection: Connection, key_id: int) -> bool:
    return connection.scalar(select(keys.c.revoked).where(keys.c.id == key_id)) is not False


def list_keys(connection: Connection, after_id: int, limit: int) -> list[KeyRecord]:
    statement = select(*_COLUMNS).where(keys.c.id > after_id).order_by(keys.c.id).limit(limit)
    return fetch_records(connection, KeyRecord, statement)


def revoke_key(connection: Connection, key_id: int) -> None:
    if not connection.execute(update(keys).where(keys.c.id == key_id).values(revoked=True)).rowcount:
        raise NotFound(f"There is no API key {key_id}.", resource="key")


def revoke_scoped_keys(connection: Connection, collection_name: str) -> None:
    connection.execute(update(keys).where(keys.c.collection == collection_name).values(revoked=True))
