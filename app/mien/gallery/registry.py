"""The snapshots that this process holds, loaded on demand and evicted to a memory budget."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from functools import partial

from anyio import to_thread

from mien.gallery.index_factory import IndexFactory
from mien.gallery.loader import PendingLoad, SnapshotLoader
from mien.gallery.model_cache import ModelCache
from mien.gallery.snapshot import GallerySnapshot
from mien.matching.calibration import MIN_RANKED_COUNT
from mien.matching.decision import ProbeResult
from mien.matching.distance import Templates
from mien.matching.top_k import Neighbor
from mien.observability.logging import isolate_errors
from mien.observability.metrics import StageTimer
from mien.schemas import Candidate
from mien.store import collections, faces
from mien.store.database import Database
from mien.store.read_cache import ReadCache
from mien.store.records import CollectionRecord, CollectionState, FaceOwner
from mien.store.templates import WHOLE_COLLECTION, Partition
from mien.vision import AlignedFace

# Among many collections, those with fewer faces are loaded by their first request.
_MIN_PRELOADED_FACE_COUNT = 10_000
_MAX_FULLY_PRELOADED_COLLECTION_COUNT = 8
_TYPICAL_BYTES_PER_FACE = 272
_MIN_IDLE_SECONDS = 10.0  # Longer than a request waits for a load.


class GalleryRegistry:
    def __init__(
        self,
        database: Database,
        model_cache: ModelCache,
        create_index: IndexFactory,
        memory_budget_bytes: int,
        partition: Partition = WHOLE_COLLECTION,
    ) -> None:
        self._database = database
        self._load_snapshot = partial(GallerySnapshot.load, database, model_cache, create_index, partition=partition)
        self._memory_budget_bytes, self._partition = memory_budget_bytes, partition
        self._preloaded_ids: set[int] = set()
        self.initial_load_finished = threading.Event()  # Every preload has ended, or has failed.
        self._loaders: dict[int, SnapshotLoader] = {}
        self._collection_cache = ReadCache[str, CollectionRecord](database)
        self._owner_cache = ReadCache[tuple[int, int], FaceOwner](database)

    def get_collection(self, name: str) -> CollectionRecord:
        """Return the collection's latest committed state. Raises NotFound."""
        entries = self._collection_cache.get_entries()
        if name not in entries:
            with self._database.open_reader() as connection:
                entries[name] = collections.get_by_name(connection, name)
        return entries[name]

    def _get_owner_names(self, collection_id: int, face_ids: Sequence[int]) -> dict[int, str]:
        """Return the name of each face's current owner. Erased faces and expired people are omitted."""
        entries = self._owner_cache.get_entries()
        if uncached_ids := [face_id for face_id in face_ids if (collection_id, face_id) not in entries]:
            with self._database.open_reader() as connection:
                owners = faces.list_owners(connection, collection_id, uncached_ids)
            entries |= {(collection_id, owner.face_id): owner for owner in owners}
        found = (entries.get((collection_id, face_id)) for face_id in face_ids)
        return {owner.face_id: owner.name for owner in found if owner and owner.is_unexpired()}

    def get_snapshot(self, collection: CollectionRecord) -> GallerySnapshot:
        """Return a snapshot that reflects every write up to `collection`. Blocks while the collection loads."""
        return _wait_for_load(self._use_loader(collection.id), collection)

    async def wait_for_snapshot(self, name: str, on_load: Callable[[], None]) -> GallerySnapshot:
        """Like `get_snapshot`, but a wait for a load occupies no thread. `on_load` is called before that wait."""
        # An SQLite read never blocks, and takes less time than handing it to a thread.
        is_local = self._database.sqlite_file is not None
        collection = self.get_collection(name) if is_local else await to_thread.run_sync(self.get_collection, name)
        loader, pending = self._use_loader(collection.id), None
        if snapshot := loader.get_if_current(collection):
            return snapshot
        while isinstance(result := await to_thread.run_sync(loader.poll_snapshot, collection, pending), PendingLoad):
            if pending is None:
                on_load()
            pending = result
            await asyncio.wait([asyncio.wrap_future(pending.future)], timeout=pending.timeout_seconds)
        return result

    def search_gallery(
        self,
        snapshot: GallerySnapshot,
        templates: Templates,
        probe_faces: Sequence[AlignedFace],
        top_k: int,
        *,
        accepted_only: bool = False,
    ) -> list[ProbeResult]:
        """Return each face's threshold and its nearest `top_k` people, under their current names.

        With `accepted_only`, the people beyond the threshold are omitted, which saves reading their names.
        """
        if not len(templates):
            return []
        with StageTimer("search"):
            result, selections = snapshot.index.search(templates, max(top_k, MIN_RANKED_COUNT)), []
            for index, face in enumerate(probe_faces):
                neighbors = result.get_neighbors(index)
                threshold = snapshot.select_probe_threshold(neighbors, face.capture)
                limit = threshold if accepted_only else math.inf
                nearest = [each for each in neighbors[:top_k] if snapshot.scale_distance(each.raw_distance) <= limit]
                selections.append((nearest, threshold))
            face_ids = [neighbor.face_id for nearest, _ in selections for neighbor in nearest]
            names = self._get_owner_names(snapshot.collection.id, face_ids) if face_ids else {}
        return [
            ProbeResult(
                _build_candidates(snapshot, nearest, names), threshold, face.rejection_reason, face.quality_warning
            )
            for (nearest, threshold), face in zip(selections, probe_faces, strict=True)
        ]

    def maintain_snapshots(self) -> None:
        """One iteration of the periodic task that keeps the snapshots current and within the memory budget."""
        loaded_ids = set(self._loaders)  # Before the read, so that a new collection is not taken for a deleted one.
        with self._database.open_reader() as connection:
            states = collections.list_states(connection)
        for deleted_id in loaded_ids - {state.id for state in states}:
            self._loaders.pop(deleted_id, None)
        free_bytes = self._evict_snapshots()
        for state in states:
            if loader := self._loaders.get(state.id):
                self._refresh_snapshot(loader, state)
        self._preload_snapshots(states, free_bytes)

    def _refresh_snapshot(self, loader: SnapshotLoader, state: CollectionState) -> None:
        if not loader.get_if_current(state):
            with isolate_errors(collection=state.name):
                with self._database.open_reader() as connection:
                    collection = collections.get_by_id(connection, state.id)
                _wait_for_load(loader, collection)

    def _preload_snapshots(self, states: Sequence[CollectionState], free_bytes: int) -> None:
        """Load collections ahead of their first request, largest first, as far as they fit in `free_bytes`."""
        min_face_count = _MIN_PRELOADED_FACE_COUNT if len(states) > _MAX_FULLY_PRELOADED_COLLECTION_COUNT else 0
        pending = [
            state for state in states if state.face_count >= min_face_count and state.id not in self._preloaded_ids
        ]
        for state in sorted(pending, key=lambda state: -state.face_count):
            size_bytes = state.face_count * _TYPICAL_BYTES_PER_FACE // self._partition.total
            if size_bytes <= free_bytes:
                free_bytes -= size_bytes
                self._preloaded_ids.add(state.id)  # Only once, so that an evicted collection stays out.
                self._refresh_snapshot(self._get_loader(state.id), state)
        loaders = (self._loaders.get(collection_id) for collection_id in self._preloaded_ids)
        if all(loader is None or loader.has_finished_loading for loader in loaders):
            self.initial_load_finished.set()

    def _evict_snapshots(self) -> int:
        """Return the bytes that remain of the budget. Collections that are in use stay, even if they exceed it."""
        loaded = [(loader, snapshot) for loader in list(self._loaders.values()) if (snapshot := loader.snapshot)]
        free_bytes = self._memory_budget_bytes - sum(snapshot.size_bytes for _, snapshot in loaded)
        for loader, snapshot in sorted(loaded, key=lambda pair: pair[0].last_use_time):
            if free_bytes >= 0 or time.monotonic() - loader.last_use_time < _MIN_IDLE_SECONDS:
                break
            del self._loaders[snapshot.collection.id]
            free_bytes += snapshot.size_bytes
        return free_bytes

    def _use_loader(self, collection_id: int) -> SnapshotLoader:
        loader = self._get_loader(collection_id)
        loader.last_use_time = time.monotonic()
        return loader

    def _get_loader(self, collection_id: int) -> SnapshotLoader:
        if (loader := self._loaders.get(collection_id)) is None:
            loader = SnapshotLoader(self._database, partial(self._load_snapshot, collection_id))
            loader = self._loaders.setdefault(collection_id, loader)
        return loader


def _wait_for_load(loader: SnapshotLoader, collection: CollectionRecord) -> GallerySnapshot:
    pending = None
    while isinstance(result := loader.poll_snapshot(collection, pending), PendingLoad):
        pending = result
        wait([pending.future], pending.timeout_seconds)
    return result


def _build_candidates(
    snapshot: GallerySnapshot, neighbors: Sequence[Neighbor], names: Mapping[int, str]
) -> list[Candidate]:
    """Since the snapshot was taken, a face may have been erased, or two people merged."""
    candidates: dict[str, Candidate] = {}
    for face_id, _, raw_distance in neighbors:
        if face_id in names and (name := names[face_id]) not in candidates:
            candidates[name] = Candidate(person=name, face_id=face_id, distance=snapshot.scale_distance(raw_distance))
    return list(candidates.values())
