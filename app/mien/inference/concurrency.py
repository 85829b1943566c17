"""Whether a network's inference overlaps another, and so must leave the other cores to it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_CORE_COUNT = os.process_cpu_count() or 1


class InferenceTracker:
    """Thread-safe."""

    def __init__(self) -> None:
        self._thread_ids: set[int] = set()

    @property
    def is_alone(self) -> bool:
        """Within `track_inference`, whether no other thread is within it."""
        return len(self._thread_ids) == 1

    @property
    def has_idle_core(self) -> bool:
        return _CORE_COUNT > 1 and self.is_alone

    @contextmanager
    def track_inference(self) -> Iterator[None]:
        self._thread_ids.add(thread_id := threading.get_ident())
        try:
            yield
        finally:
            self._thread_ids.discard(thread_id)
