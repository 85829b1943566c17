"""Finding the receivers that have a backlog, and sending it. Each gets its own thread, so none can delay another."""

import logging
import random
import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from mien.jobs.delivery.failure import SEND_TIMEOUT_SECONDS, DeliveryFailed
from mien.observability.logging import isolate_errors
from mien.schemas import Event
from mien.settings import Settings
from mien.store import events, receivers
from mien.store.database import Database
from mien.store.receivers import BatchOutcome, ReceiverRecord
from mien.store.records import EventRecord

if TYPE_CHECKING:
    from mien.jobs.delivery.mqtt_sender import MqttSender
    from mien.jobs.delivery.webhook_sender import WebhookSender

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_OUTAGE_POLL_SECONDS = 1.0
_BATCH_SIZE = 200
_BATCH_SECONDS = 1.0  # No request starts later than this after its event was read, as the person may be erased since.
_LEASE_SECONDS = _BATCH_SECONDS + SEND_TIMEOUT_SECONDS + 2
_MAX_BACKOFF_SECONDS = 30
_MAX_BACKOFF_EXPONENT = 5
_MIN_JITTER_FACTOR = 0.7
_MAX_BLOCKING_REJECTIONS = 4  # After this many consecutive failures, a rejected event no longer blocks later ones.
_DEFERRAL_SECONDS = 60


class EventDispatcher:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._active_receiver_ids: set[int] = set()
        self._mqtt_sender: MqttSender | None = None
        if settings.mqtt_url:
            from mien.jobs.delivery import mqtt_sender

            self._mqtt_sender = mqtt_sender.MqttSender(database, settings.mqtt_url.get_secret_value())

    def sync_broker(self) -> None:
        if self._mqtt_sender:
            self._mqtt_sender.sync_collections()

    def run_until_stopped(self, stop_requested: threading.Event) -> None:
        delay_seconds = _POLL_SECONDS
        while not stop_requested.wait(delay_seconds):
            delay_seconds = _OUTAGE_POLL_SECONDS
            with isolate_errors():
                self._start_due_receivers(stop_requested)
                delay_seconds = _POLL_SECONDS

    @cached_property
    def _webhook_sender(self) -> WebhookSender:
        from mien.jobs.delivery import webhook_sender  # A service without webhooks need not load an HTTP client.

        return webhook_sender.WebhookSender()

    def _start_due_receivers(self, stop_requested: threading.Event) -> None:
        with self._database.open_reader() as connection:
            due_receivers = receivers.list_due_receivers(connection)
        for receiver in due_receivers:
            if receiver.id not in self._active_receiver_ids and (receiver.is_webhook or self._mqtt_sender):
                self._active_receiver_ids.add(receiver.id)
                threading.Thread(target=self._send_backlog, args=[receiver.id, stop_requested], daemon=True).start()

    def _send_backlog(self, receiver_id: int, stop_requested: threading.Event) -> None:
        has_succeeded = False
        with isolate_errors(receiver_id=receiver_id):
            while self._send_batch(receiver_id) and not stop_requested.is_set():
                pass
            has_succeeded = True
        if not has_succeeded:
            stop_requested.wait(_OUTAGE_POLL_SECONDS)
        self._active_receiver_ids.discard(receiver_id)

    def _send_batch(self, receiver_id: int) -> bool:
        """Lease the receiver, send one batch and release it. Return whether more can be sent at once."""
        with self._database.begin_write() as connection:
            if (receiver := receivers.claim_receiver(connection, receiver_id, _LEASE_SECONDS)) is None:
                return False
        list_events = partial(events.list_events, collection_id=receiver.collection_id, limit=_BATCH_SIZE)
        send_event: Callable[[Event], None]
        with self._database.begin_snapshot() as connection:
            last_id = events.get_last_id(connection, receiver.collection_id)
            of_types = events.EventFilter(types=receiver.types)
            records = list_events(connection, event_filter=of_types, after_id=receiver.last_event_id)
            if len(records) == _BATCH_SIZE:
                last_id = records[-1].id
            if deferred_ids := receivers.list_due_deferred_ids(connection, receiver.id, _BATCH_SIZE):
                records += list_events(connection, event_filter=events.EventFilter(ids=deferred_ids))
            if receiver.is_webhook:
                send_event = partial(self._webhook_sender.send_event, receivers.get_endpoint(connection, receiver.id))
            else:
                assert self._mqtt_sender is not None
                send_event = self._mqtt_sender.send_event
        outcome = _send_events(receiver, records, last_id, send_event)
        with self._database.begin_write() as connection:
            receivers.release_receiver(connection, receiver, outcome)
        return outcome.error is None and (len(records) >= _BATCH_SIZE or len(outcome.delivered_ids) < len(records))


def _send_events(
    receiver: ReceiverRecord, records: Sequence[EventRecord], last_id: int, send_event: Callable[[Event], None]
) -> BatchOutcome:
    """Send until the first failure or the time limit. `records` are the events up to `last_id`, then deferred ones."""
    deadline, failure = time.monotonic() + _BATCH_SECONDS, None
    delivered_ids: list[int] = []
    for record in records:
        try:
            send_event(events.build_event(record, receiver.collection_name))
        except DeliveryFailed as error:
            failure = error
            break
        delivered_ids.append(record.id)
        if time.monotonic() > deadline:
            break
    unsent_ids = [record.id for record in records[len(delivered_ids) :]]
    failure_count, deferred_id, delay_seconds = 0 if delivered_ids else receiver.failure_count, None, 0.0
    if failure:
        failure_count += 1
        log.warning("event delivery failed", extra={"receiver_id": receiver.id, "failures": failure_count})
        was_deferred = unsent_ids[0] <= receiver.last_event_id
        if failure.is_rejection and (was_deferred or failure_count >= _MAX_BLOCKING_REJECTIONS):
            deferred_id = unsent_ids.pop(0)
        # An event that is always rejected must not delay new ones each time that it is retried.
        if not (was_deferred and failure.is_rejection):
            delay_seconds = max(_compute_backoff_seconds(failure_count), failure.retry_after_seconds)
    return BatchOutcome(
        last_event_id=min((each - 1 for each in unsent_ids if each > receiver.last_event_id), default=last_id),
        delivered_ids=delivered_ids,
        deferred_id=deferred_id,
        deferred_until=time.time() + _DEFERRAL_SECONDS,
        error=str(failure) if failure else None,
        failure_count=failure_count,
        due_at=time.time() + delay_seconds if delay_seconds else 0,  # 0 is due whatever a replica's clock says.
    )


def _compute_backoff_seconds(failure_count: int) -> float:
    delay_seconds = min(2 ** min(failure_count - 1, _MAX_BACKOFF_EXPONENT), _MAX_BACKOFF_SECONDS)
    return delay_seconds * random.uniform(_MIN_JITTER_FACTOR, 1)
