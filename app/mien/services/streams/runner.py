"""The thread that turns one stream's frames into events, and reconnects."""

import logging
import random
import threading
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass

from mien.errors import MienError, NotFound
from mien.gallery.registry import GalleryRegistry
from mien.imaging.video.decoder import StreamDecoder
from mien.observability.logging import isolate_errors
from mien.services.identification import IdentifyOptions
from mien.services.liveness import get_policy
from mien.services.tracks.evidence import EvidenceMatcher
from mien.services.tracks.identifier import TrackIdentifier
from mien.store import events
from mien.store.database import Database
from mien.store.streams import StreamRecord, StreamStatus
from mien.vision import FaceExtractor
from mien.vision.liveness.passive import LivenessDetector

log = logging.getLogger(__name__)

_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 1.0, 30.0
_RETRY_JITTER = 0.25
_STABLE_SECONDS = 30.0  # A connection that lasts this long resets the backoff.
_FRAME_RATE_WINDOW_SECONDS = 5.0
_MAX_UNRECORDED_EVENTS = 100  # They wait in memory while the database is down.


@dataclass(frozen=True)
class StreamDependencies:
    database: Database
    galleries: GalleryRegistry
    extractor: FaceExtractor
    liveness_detector: LivenessDetector


def build_initial_status(stream: StreamRecord) -> StreamStatus:
    """A failure carries over, because an outage that began on another replica has had its event."""
    return StreamStatus("failed" if stream.state == "failed" else "connecting", 0, stream.last_error)


class StreamRunner(threading.Thread):
    def __init__(self, dependencies: StreamDependencies, stream: StreamRecord) -> None:
        super().__init__(name="stream", daemon=True)
        self.stream = stream
        self._dependencies = dependencies
        self._status = build_initial_status(stream)
        self._frame_times: deque[float] = deque(maxlen=100)
        self._unrecorded_events: deque[events.FaceEvent] = deque(maxlen=_MAX_UNRECORDED_EVENTS)
        self._stop_requested = threading.Event()
        self._decoder: StreamDecoder | None = None

    def get_status(self) -> StreamStatus:
        now = time.monotonic()
        times = [each for each in self._frame_times.copy() if now - each <= _FRAME_RATE_WINDOW_SECONDS]
        is_measured = len(times) > 1 and self._status.state == "running"
        return self._status._replace(frame_rate=round((len(times) - 1) / (now - times[0]), 1) if is_measured else 0)

    def request_stop(self) -> None:
        self._stop_requested.set()
        if decoder := self._decoder:
            decoder.interrupt_read()

    def run(self) -> None:
        retry_seconds = _MIN_RETRY_SECONDS
        while not self._stop_requested.is_set():
            start_time = time.monotonic()
            try:
                self._analyze_frames()
            except MienError as error:
                self._report_failure(error.detail)
            except Exception:
                log.exception("stream analysis failed", extra={"stream_id": self.stream.id})
                self._report_failure("An internal error. The service's log has it.")
            if time.monotonic() - start_time >= _STABLE_SECONDS:
                retry_seconds = _MIN_RETRY_SECONDS
            self._stop_requested.wait(retry_seconds * random.uniform(1 - _RETRY_JITTER, 1))
            retry_seconds = min(2 * retry_seconds, _MAX_RETRY_SECONDS)

    def _analyze_frames(self) -> None:
        matcher = self._create_matcher()  # Without its models, the stream fails before it connects.
        # Counting from the time in milliseconds keeps track ids unique over reconnections and replicas.
        first_track_id = time.time_ns() // 10**6
        identifier = TrackIdentifier(self._dependencies.extractor, matcher, IdentifyOptions(), "stream", first_track_id)
        try:
            with closing(StreamDecoder(self.stream.url)) as self._decoder:
                while not self._stop_requested.is_set():
                    frame = self._decoder.read_newest_frame()
                    identifier.set_matcher(self._create_matcher())
                    self._record_events(identifier.process_frame(frame, frame.seconds).events)
                    self._frame_times.append(time.monotonic())
                    self._status = self._status._replace(state="running")
        finally:
            with isolate_errors(stream_id=self.stream.id):
                self._record_events(identifier.finish_tracks().events)

    def _create_matcher(self) -> EvidenceMatcher:
        galleries, check = self._dependencies.galleries, None
        collection = galleries.get_collection(self.stream.collection_name)
        if collection.id != self.stream.collection_id:
            raise NotFound("The collection has just been deleted.", resource="collection")
        if self.stream.require_liveness or collection.require_liveness:
            check = self._dependencies.liveness_detector.create_check(get_policy(collection))
        return EvidenceMatcher(galleries, galleries.get_snapshot(collection), check)

    def _record_events(self, face_events: list[events.FaceEvent]) -> None:
        self._unrecorded_events += [event._replace(stream=self.stream.name) for event in face_events]
        events.record_face_events(self._dependencies.database, self.stream.collection_id, [*self._unrecorded_events])
        self._unrecorded_events.clear()

    def _report_failure(self, detail: str) -> None:
        """Record one event for an outage, however many retries it takes."""
        if self._stop_requested.is_set():
            return
        was_failed, self._status = self._status.state == "failed", StreamStatus("failed", 0, detail)
        if not was_failed:
            log.warning("stream failed", extra={"stream_id": self.stream.id, "detail": detail})
            with isolate_errors(stream_id=self.stream.id), self._dependencies.database.begin_write() as connection:
                events.record_event(
                    connection, self.stream.collection_id, "stream.failed", stream=self.stream.name, reason=detail
                )
