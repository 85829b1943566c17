"""API keys: authentication, issuing and revocation."""

import hmac
import os
import tempfile
from pathlib import Path

from filelock import FileLock

from mien.errors import InvalidRequest, Unauthorized
from mien.schemas import IssuedKey, Key, NewKey, Page
from mien.services.pagination import build_page, parse_integer_cursor
from mien.settings import Settings
from mien.store import audit, collections, keys
from mien.store.database import Database
from mien.store.read_cache import ReadCache
from mien.store.records import KeyRecord

_MIN_ADMIN_KEY_LENGTH = 24
_BOOTSTRAP_KEY = Key(id=None, name="the first key", role="admin", collection=None)


class KeyService:
    def __init__(self, database: Database, admin_secret: str) -> None:
        self._database = database
        self._admin_digest = keys.hash_secret(admin_secret)
        self._cache = ReadCache[bytes, Key](database)

    def is_lookup_blocking(self, secret: str) -> bool:
        """Return whether `authenticate` may wait on the network. An SQLite read takes less time than a thread hop."""
        return self._database.sqlite_file is None and not hmac.compare_digest(
            keys.hash_secret(secret), self._admin_digest
        )

    def authenticate_key(self, secret: str) -> Key:
        digest = keys.hash_secret(secret)
        if hmac.compare_digest(digest, self._admin_digest):
            return _BOOTSTRAP_KEY
        entries = self._cache.get_entries()
        if digest not in entries:
            with self._database.open_reader() as connection:
                if (record := keys.find_valid_key(connection, digest)) is None:
                    raise Unauthorized("This API key is unknown or revoked.")
            entries[digest] = _build_key(record)
        return entries[digest]

    def issue_key(self, key: Key, request: NewKey) -> IssuedKey:
        secret = keys.generate_secret()
        with self._database.begin_write() as connection:
            collection = collections.get_by_name(connection, request.collection) if request.collection else None
            record = keys.insert_key(connection, secret, request.name, request.role, request.collection)
            audit.record_action(connection, key, "issue_key", collection, subject_id=record.id)
        return IssuedKey(**_build_key(record).model_dump(), key=secret)

    def list_keys(self, cursor: str | None, limit: int) -> Page[Key]:
        with self._database.open_reader() as connection:
            records = keys.list_keys(connection, parse_integer_cursor(cursor), limit + 1)
        return build_page(records, limit, lambda record: record.id, _build_key)

    def revoke_key(self, key: Key, key_id: int) -> None:
        with self._database.begin_write() as connection:
            keys.revoke_key(connection, key_id)
            audit.record_action(connection, key, "revoke_key", subject_id=key_id)


def load_admin_secret(settings: Settings) -> str:
    """Return MIEN_ADMIN_KEY, or else the key in the data directory, which the first process to start generates."""
    if not settings.admin_key:
        with FileLock(settings.lock_file):
            if not settings.key_file.exists():
                with tempfile.NamedTemporaryFile("w", dir=settings.data_dir, delete=False) as draft:  # Mode 0600.
                    print(keys.generate_secret(), file=draft, flush=True)
                    os.fsync(draft.fileno())
                Path(draft.name).replace(settings.key_file)  # Atomic, so that no process reads a partial key.
    if len(secret := settings.read_admin_key()) < _MIN_ADMIN_KEY_LENGTH:
        source = "MIEN_ADMIN_KEY" if settings.admin_key else f"The key in {settings.key_file}"
        raise InvalidRequest(
            f"{source} has {len(secret)} characters, and the minimum is {_MIN_ADMIN_KEY_LENGTH}. "
            "Generate one with `openssl rand -hex 32`."
        )
    return secret


def _build_key(record: KeyRecord) -> Key:
    return Key(id=record.id, name=record.name, role=record.role, collection=record.collection, revoked=record.revoked)
