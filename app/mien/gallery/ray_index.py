"""The exact scan, sharded by person over a Ray cluster. Ray places and restarts the shards."""

import os
import pickle
import threading
import time
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np

from mien.errors import InvalidRequest, Unavailable
from mien.gallery.ray_shard import Shard
from mien.gallery.template_loading import TemplateReader
from mien.matching.distance import Templates
from mien.matching.top_k import TemplateBatch, TopKResult
from mien.settings import Settings
from mien.store import collections
from mien.store.records import CollectionRecord
from mien.store.templates import Partition

_SEARCH_TIMEOUT_SECONDS = 10  # Longer than a shard waits for a collection to load.
_MAX_SEARCHES_PER_SHARD = 32


class ShardCluster:
    """The actors, which the replicas of one release share."""

    def __init__(self, settings: Settings) -> None:
        if find_spec("ray") is None:
            raise InvalidRequest("MIEN_INDEX=ray needs the extra `ray`: pip install '.[ray]'")
        if not settings.ray_address:
            raise InvalidRequest("MIEN_INDEX=ray needs MIEN_RAY_ADDRESS: the host and port of the cluster's head.")
        if not os.environ.get("RAY_AUTH_TOKEN") and not os.environ.get("RAY_AUTH_TOKEN_PATH"):
            raise InvalidRequest("MIEN_INDEX=ray needs the cluster's RAY_AUTH_TOKEN, or RAY_AUTH_TOKEN_PATH.")
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_USAGE_STATS_ENABLED": "0"}  # Read when Ray is imported.
        self._address, self._shard_count = settings.ray_address, settings.ray_shards
        self._lock = threading.Lock()
        self._shards: list[Any] = []

    def create_index(self, reader: TemplateReader) -> RayIndex:
        """Raise Unavailable until every shard has loaded the collection."""
        index = RayIndex(self, reader)
        index.search(np.zeros((1, reader.model.template_size), np.uint8), 1)
        return index

    def search_shards(self, collection: CollectionRecord, result: TopKResult) -> None:
        """Merge every shard's neighbors of `result.probes` into the empty `result`, or raise Unavailable."""
        import ray

        request = pickle.dumps((tuple(collection), result.probes.tobytes(), result.face_ids.shape[1]))
        deadline = time.monotonic() + _SEARCH_TIMEOUT_SECONDS
        try:
            # One reply at a time, so that the earlier ones are merged while the last shard scans.
            for call in [shard.search_partition.remote(request) for shard in self._connect_shards()]:
                reply = ray.get(call, timeout=max(deadline - time.monotonic(), 0))
                if isinstance(reply, str):
                    raise Unavailable(f"A shard cannot search this collection. {reply}")
                result.merge_buffers(pickle.loads(reply))
        except (ray.exceptions.RayError, ConnectionError) as error:
            if isinstance(error, ray.exceptions.ActorDiedError):  # Ray does not restart it, so it is created anew.
                self._shards = []
            raise Unavailable(f"A shard did not answer ({type(error).__name__}). Try again shortly.") from None

    def _connect_shards(self) -> list[Any]:
        import ray

        with self._lock:
            if not ray.is_initialized():
                ray.init(self._address, namespace="mien", log_to_driver=False, configure_logging=False)
            if not self._shards:
                options = {
                    "lifetime": "detached",
                    "get_if_exists": True,
                    "num_cpus": 1,  # So that a node with no CPUs, such as a server's own, gets no shard.
                    "scheduling_strategy": "SPREAD",
                    "max_restarts": -1,
                    "max_concurrency": _MAX_SEARCHES_PER_SHARD,
                    "enable_task_events": False,  # Otherwise every call is reported to the head.
                }
                actor_class: Any = ray.remote(Shard)
                self._shards = [
                    actor_class.options(name=f"{version('mien')}-{index}-of-{self._shard_count}", **options).remote(
                        Partition(index, self._shard_count)
                    )
                    for index in range(self._shard_count)
                ]
            return self._shards


class RayIndex:
    can_serve_replaced_model = False
    size_bytes = 0

    def __init__(self, cluster: ShardCluster, reader: TemplateReader) -> None:
        self._cluster, self._reader = cluster, reader
        self._invalidate_collection()

    def load(self, batches: Iterable[TemplateBatch]) -> None:
        """Each shard reads its own templates."""
        self._invalidate_collection()

    def apply_changes(self, added: TemplateBatch, removed_face_ids: Sequence[int]) -> None:
        """Each shard reads the change log, up to the revision that a search sends."""
        self._invalidate_collection()

    def search(self, probes: Templates, k: int) -> TopKResult:
        collection = self._get_collection()
        if collection.model_id != self._reader.model_id:
            raise Unavailable("The collection's model has just changed. Try again shortly.")
        result = TopKResult(self._reader.model.metric, probes, k)
        self._cluster.search_shards(collection, result)
        return result

    def _invalidate_collection(self) -> None:
        """Make the next search read the collection's row, which is then at least as new as the snapshot."""
        # The cache is replaced, not cleared, so that a read in progress cannot store an older row in it.
        self._get_collection = cache(self._read_collection)

    def _read_collection(self) -> CollectionRecord:
        with self._reader.database.open_reader() as connection:
            return collections.get_by_id(connection, self._reader.collection_id)
