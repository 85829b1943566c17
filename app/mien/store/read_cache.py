"""A per-thread cache of query results, which any commit by any process invalidates."""

import threading

from mien.store.database import Database

_MAX_ENTRIES = 5000


class ReadCache[Key, Value](threading.local):
    """Checking SQLite's data version costs a fraction of a query. On PostgreSQL nothing is cached."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._data_version: int | None = None
        self._entries: dict[Key, Value] = {}

    def get_entries(self) -> dict[Key, Value]:
        """Return this thread's valid entries. The caller adds to the dictionary what it then reads."""
        data_version = self._database.get_data_version()
        if data_version is None or data_version != self._data_version or len(self._entries) > _MAX_ENTRIES:
            self._data_version, self._entries = data_version, {}
        return self._entries
