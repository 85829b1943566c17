"""Leasing an even share of the streams to this process, and running them."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mien.observability.logging import isolate_errors
from mien.services.streams.runner import StreamDependencies, StreamRunner, build_initial_status
from mien.store import streams
from mien.store.streams import StreamRecord

_RENEWAL_INTERVAL_SECONDS = 1.5
_STOP_TIMEOUT_SECONDS = 3


class StreamSupervisor:
    def __init__(self, dependencies: StreamDependencies) -> None:
        self._dependencies = dependencies
        self._replica_id = secrets.token_hex(4)
        self._runners: dict[int, StreamRunner] = {}  # By stream id.
        self._stop_requested = threading.Event()

    @contextmanager
    def run_streams(self) -> Iterator[None]:
        (thread := threading.Thread(target=self._run_until_stopped, daemon=True)).start()
        try:
            yield
        finally:
            self._stop_requested.set()
            thread.join(2 * _STOP_TIMEOUT_SECONDS)

    def _run_until_stopped(self) -> None:
        while not self._stop_requested.is_set():
            with isolate_errors():
                self._renew_leases()
            self._stop_requested.wait(_RENEWAL_INTERVAL_SECONDS)
        if self._runners:
            self._stop_runners(list(self._runners))
            with isolate_errors(), self._dependencies.database.begin_write() as connection:
                streams.unregister_replica(connection, self._replica_id)

    def _renew_leases(self) -> None:
        """A replica that cannot do this cannot record events either, and stops a stream once it learns of its loss."""
        database = self._dependencies.database
        with database.open_reader() as connection:
            records = streams.list_enabled_streams(connection)
        if not records:  # An installation without streams writes nothing.
            return self._stop_runners(list(self._runners))
        leased: dict[int, StreamRecord] = {}
        with database.begin_write() as connection:
            replica_ids = streams.register_replica(connection, self._replica_id)
            selected_ids = _select_streams(records, replica_ids, self._replica_id)
            for record in records:
                runner = self._runners.get(record.id)
                status = build_initial_status(record)
                if runner and runner.stream.version == record.version:
                    status = runner.get_status()
                if record.id not in selected_ids:
                    if record.lessee_id == self._replica_id:
                        streams.release_lease(connection, record.id, self._replica_id)
                elif streams.acquire_lease(connection, record, self._replica_id, status):
                    leased[record.id] = record
        current = {(record.id, record.version) for record in leased.values()}
        self._stop_runners([key for key, each in self._runners.items() if (key, each.stream.version) not in current])
        for stream_id in leased.keys() - self._runners.keys():
            self._runners[stream_id] = StreamRunner(self._dependencies, leased[stream_id])
            self._runners[stream_id].start()
        return None

    def _stop_runners(self, stream_ids: Sequence[int]) -> None:
        runners, deadline = [self._runners.pop(key) for key in stream_ids], time.monotonic() + _STOP_TIMEOUT_SECONDS
        for runner in runners:
            runner.request_stop()
        for runner in runners:
            runner.join(max(deadline - time.monotonic(), 0))


def _select_streams(records: Sequence[StreamRecord], replica_ids: Sequence[str], replica_id: str) -> set[int]:
    """Return the ids of this replica's share: the streams that it has, then free ones.

    The remainder goes to the replicas that have the most, so that no stream moves without need.
    """
    lease_counts = Counter(record.lessee_id for record in records)
    rank = sorted(replica_ids, key=lambda each: (-lease_counts[each], each)).index(replica_id)
    quotient, remainder = divmod(len(records), len(replica_ids))
    candidates = [record.id for lessee_id in (replica_id, None) for record in records if record.lessee_id == lessee_id]
    return set(candidates[: quotient + (rank < remainder)])
