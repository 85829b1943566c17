"""The blocking WebSocket connection of a live session. `AsyncClient` calls it on a worker thread."""

import json
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
from websockets import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from mien.client._responses import convert_problem
from mien.client._urls import is_loopback_url
from mien.errors import ImageTooLarge, Unavailable
from mien.schemas import Problem, TrackedFrame
from mien.schemas.tracks import FRAME_BYTES


class LiveConnection:
    def __init__(self, connection: ClientConnection, timeout_seconds: float | None) -> None:
        self._connection, self._timeout_seconds = connection, timeout_seconds

    def send_frame(self, image: bytes, seconds: float | None) -> TrackedFrame:
        if len(image) > FRAME_BYTES:
            raise ImageTooLarge(f"The frame has {len(image):,} bytes, over the limit of {FRAME_BYTES:,}.")
        return self._exchange_messages(*([] if seconds is None else [json.dumps({"seconds": seconds})]), image)

    def finish_tracks(self) -> TrackedFrame:
        return self._exchange_messages(json.dumps({"end": True}))

    def _exchange_messages(self, *messages: str | bytes) -> TrackedFrame:
        with suppress(ConnectionClosed):  # The service's last message gives the cause.
            for message in messages:
                self._connection.send(message)
        try:
            answer = json.loads(self._connection.recv(self._timeout_seconds))
        except (ConnectionClosed, TimeoutError) as error:
            self._connection.close()  # A late answer would otherwise pass for that of the next frame.
            raise Unavailable(f"The live session has ended ({error}).") from None
        if "code" in answer:
            raise convert_problem(Problem.model_validate(answer))
        return TrackedFrame.model_validate(answer)


@contextmanager
def open_live_connection(
    url: str, start: dict[str, Any], timeout_seconds: float | None, verify: ssl.SSLContext | bool
) -> Iterator[LiveConnection]:
    """`url` has the scheme http or https. `start` is the first message."""
    parsed_url = httpx.URL(url)
    try:
        connection = connect(
            "ws" + url.removeprefix("http"),
            ssl=httpx.create_ssl_context(verify) if parsed_url.scheme == "https" else None,
            proxy=None if is_loopback_url(parsed_url) else True,
            compression=None,
            open_timeout=timeout_seconds,
        )
    except (OSError, WebSocketException) as error:
        raise Unavailable(f"No WebSocket connection to {url} ({error}). A proxy must allow the upgrade.") from None
    with connection:
        connection.send(json.dumps(start))
        yield LiveConnection(connection, timeout_seconds)
