"""Running the last and most expensive passes of a scan ahead of time, on an idle core. The results are the same."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from mien.imaging.image import LazyImage
from mien.inference.concurrency import InferenceTracker
from mien.vision.detectors.base import Detector, Proposal
from mien.vision.scan_levels import MAX_UPSAMPLING, Level, LevelScanner

_MAX_PIXEL_COUNT = 1920 * 1080  # A pass that is not needed outlasts its request, and so its reservation of memory.


class ScanPrefetcher:
    """Thread-safe. It serves one image at a time, and only while no other scan runs.

    It starts once the first pass has not sufficed. If the previous scan reached its finest level, it starts at once,
    since a camera sends empty frames in runs.
    """

    def __init__(self, detector: Detector) -> None:
        self._detector, self._tracker = detector, InferenceTracker()
        self._executor = ThreadPoolExecutor(1, "prefetch")
        self._executor_lock = threading.Lock()  # Held while the executor has the passes of an image.
        self._expects_finest_level = False

    @property
    def has_idle_core(self) -> bool:
        """Within `open_scanner`, whether no other scan is running."""
        return self._tracker.has_idle_core

    @contextmanager
    def open_scanner(self, image: LazyImage) -> Iterator[LevelScanner]:
        """`image` need not be loaded yet."""
        scanner = _PrefetchingScanner(image, self._detector, self._submit_passes)
        with self._tracker.track_inference():
            if self._expects_finest_level:
                self._submit_passes(scanner)
            try:
                yield scanner
            finally:
                self._expects_finest_level = scanner.has_reached_finest_level
                for future in scanner.futures.values():
                    future.cancel()

    def _submit_passes(self, scanner: _PrefetchingScanner) -> None:
        image = scanner.image
        is_small_jpeg = image.is_baseline_jpeg and image.pixel_count <= _MAX_PIXEL_COUNT
        if not is_small_jpeg or scanner.initial_step <= scanner.min_step:
            return
        if self.has_idle_core and self._executor_lock.acquire(blocking=False):
            copy = image.prefetch_resolution(scanner.min_step * MAX_UPSAMPLING, self._executor)
            for level in Level(scanner.min_step), *scanner.list_turned_levels():
                scanner.futures[level] = self._executor.submit(self._propose_faces, copy, level)
            self._executor.submit(self._executor_lock.release)

    def _propose_faces(self, image: Future[LazyImage], level: Level) -> list[Proposal]:
        return LevelScanner(image.result(), self._detector).propose_faces(level)


class _PrefetchingScanner(LevelScanner):
    def __init__(
        self, image: LazyImage, detector: Detector, submit_passes: Callable[[_PrefetchingScanner], None]
    ) -> None:
        super().__init__(image, detector)
        self._submit_passes, self._pass_count = submit_passes, 0
        self.futures: dict[Level, Future[list[Proposal]]] = {}
        self._stolen_proposals: dict[Level, list[Proposal]] = {}
        self.has_reached_finest_level = False

    def is_scanning(self, level: Level) -> bool:
        return level in self.futures and self.futures[level].running()

    def propose_faces(self, level: Level) -> list[Proposal]:
        self._pass_count += 1
        self.has_reached_finest_level |= level.step == self.min_step
        if self._pass_count == 2 and not self.futures:
            self._submit_passes(self)
        if level in self._stolen_proposals:
            return self._stolen_proposals[level]
        # A pass that has not started runs here, so that a scan never waits for a core that another process has.
        if (future := self.futures.get(level)) is None or future.cancel():
            return super().propose_faces(level)
        self.image.ensure_resolution(level.step * MAX_UPSAMPLING)
        if level.turn != 1:
            self._steal_passes(future)
        return future.result()

    def _steal_passes(self, awaited: Future[list[Proposal]]) -> None:
        """Until `awaited` is done, run the passes that the other thread would start last."""
        for level, future in reversed(self.futures.items()):
            if not awaited.done() and not future.cancelled() and future.cancel():
                self._stolen_proposals[level] = super().propose_faces(level)
