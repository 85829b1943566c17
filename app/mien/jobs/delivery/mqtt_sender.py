"""Publishing events to an MQTT 5 broker, with Home Assistant's discovery messages."""

import json
import logging
import re
import time
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import unquote

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import AnyUrl

from mien.errors import InvalidRequest
from mien.jobs.delivery.failure import SEND_TIMEOUT_SECONDS, DeliveryFailed
from mien.schemas import Event
from mien.store import collections, receivers
from mien.store.database import Database

log = logging.getLogger(__name__)

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_DEFAULT_TOPIC_PREFIX = "mien"
_AT_LEAST_ONCE = 1
_KEEPALIVE_SECONDS = 30
_MAX_RECONNECT_DELAY_SECONDS = 10


class MqttSender:
    """One connection, which paho's thread keeps open. The path of `url` is the topic prefix."""

    def __init__(self, database: Database, url: AnyUrl) -> None:
        self._database, self._start_time = database, time.time()
        self._topic_prefix = (url.path or "").strip("/") or _DEFAULT_TOPIC_PREFIX
        if {"+", "#"} & set(self._topic_prefix) or url.fragment is not None:
            raise InvalidRequest("MIEN_MQTT_URL: its path is the topic prefix, and cannot contain + or #.")
        self._connection_error = "The MQTT broker is unreachable."
        self._announced_names: set[str] = set()
        self._needs_announcement = False
        self._reason_codes: dict[int, ReasonCode] = {}  # By message id, of which there are 65,535.
        client = self._client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        if url.username:
            client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if url.scheme == "mqtts":
            client.tls_set()
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._handle_connect(reason)
        client.on_publish = lambda _client, _data, message_id, reason, _properties: self._handle_ack(message_id, reason)
        client.reconnect_delay_set(max_delay=_MAX_RECONNECT_DELAY_SECONDS)
        client.connect_async((url.host or "").strip("[]"), url.port or _DEFAULT_PORTS[url.scheme], _KEEPALIVE_SECONDS)
        client.loop_start()

    def send_event(self, event: Event) -> None:
        """Raise DeliveryFailed unless the broker acknowledges the message."""
        if not self._client.is_connected():
            raise DeliveryFailed(self._connection_error)
        payload = event.model_dump(mode="json") | {"event_type": event.type}  # The key that Home Assistant reads.
        message = self._client.publish(self._build_topic(event.collection), json.dumps(payload), _AT_LEAST_ONCE)
        with suppress(RuntimeError):  # The connection has just been lost.
            message.wait_for_publish(SEND_TIMEOUT_SECONDS)
        if message.rc or not message.is_published():
            raise DeliveryFailed(f"The MQTT broker did not acknowledge within {SEND_TIMEOUT_SECONDS} seconds.")
        reason = self._reason_codes.pop(message.mid)
        if reason.is_failure:
            raise DeliveryFailed(f"The MQTT broker refused the message: {reason}.")

    def sync_collections(self) -> None:
        """Subscribe the broker to new collections, and keep Home Assistant's entities equal to the collections."""
        with self._database.open_reader() as connection:
            records = collections.list_collections(connection)
            subscribed_ids = {
                each.collection_id for each in receivers.list_receivers(connection) if not each.is_webhook
            }
        for record in records:
            if record.id not in subscribed_ids:
                with self._database.begin_write() as connection:
                    receivers.add_broker_receiver(connection, record.id, self._start_time)
        if self._client.is_connected():
            self._announce_collections({record.name for record in records})

    def _announce_collections(self, names: Collection[str]) -> None:
        needs_announcement, self._needs_announcement = self._needs_announcement, False
        for name in {*names, *self._announced_names}:
            if name in names and name in self._announced_names and not needs_announcement:
                continue
            unique_id = re.sub(r"[^\w-]", "_", f"{self._topic_prefix}_{name}")
            configuration = {
                "name": "Events",
                "unique_id": unique_id,
                "state_topic": self._build_topic(name),
                "qos": _AT_LEAST_ONCE,
                "event_types": receivers.ALL_EVENT_TYPES,
                "icon": "mdi:face-recognition",
                "device": {"identifiers": [unique_id], "name": f"Mien {name}", "manufacturer": "Mien"},
                "origin": {"name": "Mien"},
            }
            payload = json.dumps(configuration) if name in names else ""  # An empty payload removes the entity.
            self._client.publish(f"homeassistant/event/{unique_id}/config", payload, retain=True)
        self._announced_names = set(names)

    def _build_topic(self, collection_name: str) -> str:
        return f"{self._topic_prefix}/{collection_name}/events"

    def _handle_connect(self, reason: ReasonCode) -> None:
        self._needs_announcement = True  # A broker without persistence has lost its retained messages.
        if reason.is_failure:
            self._connection_error = f"The MQTT broker refused the connection: {reason}."
            log.warning("MQTT connection refused", extra={"reason": str(reason)})
        else:
            self._connection_error = "The MQTT broker is unreachable."

    def _handle_ack(self, message_id: int, reason: ReasonCode) -> None:
        self._reason_codes[message_id] = reason  # paho calls this before it marks the message as published.
