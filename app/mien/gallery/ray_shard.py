"""One shard of the exact scan: a Ray actor that holds some of the people of every collection."""

import pickle
import threading

import numpy as np

from mien.engines.registry import create_engines
from mien.errors import MienError
from mien.gallery.index_factory import create_flat_index
from mien.gallery.model_cache import ModelCache
from mien.gallery.registry import GalleryRegistry
from mien.observability.logging import configure_logging
from mien.observability.periodic_tasks import start_periodic_task
from mien.settings import load_settings
from mien.store.database import Database
from mien.store.records import CollectionRecord
from mien.store.templates import Partition


class Shard:
    """It reads MIEN_* from its node's environment, so that no password or key passes through Ray."""

    def __init__(self, partition: Partition) -> None:
        configure_logging()
        settings = load_settings()
        if not settings.database_url:
            raise RuntimeError("Set MIEN_DATABASE_URL before `ray start`, on every node.")
        database = Database(settings)
        model_cache = ModelCache(database, create_engines(settings))
        self._galleries = GalleryRegistry(database, model_cache, create_flat_index, settings.gallery_memory, partition)
        start_periodic_task(self._galleries.maintain_snapshots, threading.Event())

    def search_partition(self, request: bytes) -> bytes | str:
        """Search at the request's revision or a later one. Return the cause if that is not possible.

        `request` is a pickled (CollectionRecord's fields, probes' bytes, k), and the result a pickled TopBuffers. Ray
        passes bytes as they are, and its serialization of other objects adds half to the cost of a call.
        """
        fields, probe_bytes, k = pickle.loads(request)
        collection = CollectionRecord(*fields)
        try:
            snapshot = self._galleries.get_snapshot(collection)
        except MienError as error:
            return error.detail
        if (snapshot.model_id, snapshot.collection.created_at) != (collection.model_id, collection.created_at):
            return "It has another model or database."
        if snapshot.collection.revision < collection.revision:
            return "Its database is behind this server's."
        probes = np.frombuffer(probe_bytes, np.uint8).reshape(-1, snapshot.model.template_size)
        return pickle.dumps(snapshot.index.search(probes, k).to_buffers())
