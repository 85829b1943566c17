"""Loading one collection's snapshot in the background, and refreshing it from the change log."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from mien.errors import MienError, Unavailable
from mien.gallery.snapshot import GallerySnapshot
from mien.store.database import Database
from mien.store.records import CollectionRecord, CollectionState

log = logging.getLogger(__name__)

# Requests wait for a load until this long after its start. Later requests do not wait, so they cannot accumulate.
_COLD_LOAD_TIMEOUT_SECONDS = 8.0
_MODEL_CHANGE_TIMEOUT_SECONDS = 1.0
_RETRY_TIMEOUT_SECONDS = 0.5
_CRASH_BACKOFF_SECONDS = 30.0  # Before repeating a load that raised an unexpected exception.


class PendingLoad(NamedTuple):
    """Wait for `future` for at most `timeout_seconds`, then poll again."""

    future: Future[None]
    timeout_seconds: float


class _LoadFailure(NamedTuple):
    model_id: int
    error: MienError
    retry_time: float


class SnapshotLoader:
    def __init__(self, database: Database, load: Callable[[], GallerySnapshot]) -> None:
        self._database = database
        self._load = load
        self._lock = threading.Lock()
        self._snapshot: GallerySnapshot | None = None
        self._loading: Future[None] | None = None
        self._load_start_time = 0.0
        self._failure: _LoadFailure | None = None
        self.last_use_time = -math.inf  # Of a request, on the monotonic clock.
        self.has_finished_loading = False  # A load has ended, other than by an outage of the database.

    @property
    def snapshot(self) -> GallerySnapshot | None:
        """The latest that has loaded, which may be out of date."""
        return self._snapshot

    def get_if_current(self, collection: CollectionRecord | CollectionState) -> GallerySnapshot | None:
        """Return the snapshot if it already reflects the `collection` row. Does no I/O."""
        snapshot = self._snapshot
        is_current = snapshot and snapshot.collection.revision_token == collection.revision_token
        return snapshot if snapshot and is_current and snapshot.model_id == collection.model_id else None

    def poll_snapshot(
        self, collection: CollectionRecord, awaited_load: PendingLoad | None = None
    ) -> GallerySnapshot | PendingLoad:
        """Return a snapshot that reflects the `collection` row, or the load to wait for. Never waits for a load.

        `awaited_load` is the previous result, if the caller has waited for it.
        """
        if snapshot := self.get_if_current(collection):
            return snapshot
        with self._lock:
            failure = self._failure if self._failure and self._failure.model_id == collection.model_id else None
            if failure and (awaited_load or time.monotonic() < failure.retry_time):
                raise failure.error.with_traceback(None)
            snapshot = self._apply_changes()
            if snapshot and snapshot.model_id == snapshot.collection.model_id:
                return snapshot
            future = self._start_loading(collection)
            # While a large gallery loads under its new model, the previous one answers if its index allows.
            previous_snapshot = snapshot if snapshot and snapshot.index.can_serve_replaced_model else None
            timeout_seconds = _MODEL_CHANGE_TIMEOUT_SECONDS if previous_snapshot else _COLD_LOAD_TIMEOUT_SECONDS
            deadline = self._load_start_time + (_RETRY_TIMEOUT_SECONDS if failure else timeout_seconds)
        if (remaining_seconds := deadline - time.monotonic()) > 0:
            return PendingLoad(future, remaining_seconds)
        if failure:
            raise failure.error.with_traceback(None)
        if previous_snapshot is None:
            raise Unavailable("The collection is still loading. Try again shortly.")
        return previous_snapshot

    def _apply_changes(self) -> GallerySnapshot | None:
        if self._snapshot:
            with self._database.begin_snapshot() as connection:
                self._snapshot = self._snapshot.apply_changes(connection)
        return self._snapshot

    def _start_loading(self, collection: CollectionRecord) -> Future[None]:
        if self._loading is None:
            self._loading, self._load_start_time = Future(), time.monotonic()
            threading.Thread(target=self._run_load, args=[self._loading, collection], name="load", daemon=True).start()
        return self._loading

    def _run_load(self, future: Future[None], collection: CollectionRecord) -> None:
        snapshot, failure, has_finished_loading = None, None, True
        try:
            snapshot = self._load()
        except MienError as error:
            failure, has_finished_loading = (
                _LoadFailure(collection.model_id, error, 0),
                not isinstance(error, Unavailable),
            )
        except Exception:
            log.exception("collection failed to load", extra={"collection": collection.name})
            detail = f"The collection '{collection.name}' failed to load. The service's log has the cause."
            failure = _LoadFailure(collection.model_id, Unavailable(detail), time.monotonic() + _CRASH_BACKOFF_SECONDS)
        with self._lock:
            self._snapshot, self._failure, self._loading = snapshot or self._snapshot, failure, None
            self.has_finished_loading |= has_finished_loading
        future.set_result(None)
