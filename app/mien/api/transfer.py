"""Limits on the size and the rate of bodies, so that a slow client cannot hold a slot or a transaction indefinitely."""

import asyncio
import time
from collections.abc import Awaitable

from fastapi import HTTPException
from starlette.types import Message, Receive, Send

from mien.api.limits import Slot

MIN_BYTES_PER_SECOND = 4096
INITIAL_TIMEOUT_SECONDS = 10
MAX_TIMEOUT_SECONDS = 30
_MAX_UNSCHEDULED_BYTES = 2**16
_DOWNLOAD_CHUNK_BYTES = 2**16


class TransferTimeout:
    """A token bucket of seconds. Waiting for the client drains it, and each byte transferred refills it."""

    def __init__(self, seconds: float) -> None:
        self.remaining_seconds = seconds

    async def wait_for[T](self, transfer: Awaitable[T]) -> T:
        """Raise TimeoutError if `transfer` takes longer than `remaining_seconds`."""
        start = time.monotonic()
        async with asyncio.timeout(self.remaining_seconds):
            result = await transfer
        self.remaining_seconds -= time.monotonic() - start
        return result

    def add_bytes(self, byte_count: int) -> None:
        # The cap keeps a fast start from paying for hours of silence.
        self.remaining_seconds = min(self.remaining_seconds + byte_count / MIN_BYTES_PER_SECOND, MAX_TIMEOUT_SECONDS)


def limit_body(receive: Receive, max_bytes: int | None, slot: Slot) -> Receive:
    """Enforce the minimum rate. Unless the body is streamed (`max_bytes` is None), charge its bytes to `slot`."""
    timeout, received_bytes = TransferTimeout(INITIAL_TIMEOUT_SECONDS), 0

    # These are HTTPExceptions because FastAPI turns any other error in a body into a bare 400.
    async def receive_limited() -> Message:
        nonlocal received_bytes
        if received_bytes > _MAX_UNSCHEDULED_BYTES:
            await slot.wait_for_read_turn()
        try:
            message = await timeout.wait_for(receive())
        except TimeoutError:
            detail = f"The body stalled, or arrived at under {MIN_BYTES_PER_SECOND} bytes a second."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        byte_count = len(message.get("body", b""))
        timeout.add_bytes(byte_count)
        if max_bytes is not None:
            received_bytes += byte_count
            if received_bytes > max_bytes:
                raise build_too_large_error(max_bytes)
            slot.add_body_bytes(byte_count)
        return message

    return receive_limited


def limit_download(send: Send) -> Send:
    """Raise TimeoutError from `send` if the client reads at under the minimum rate."""
    timeout = TransferTimeout(MAX_TIMEOUT_SECONDS)

    async def send_limited(message: Message) -> None:
        if not message.get("more_body"):
            return await timeout.wait_for(send(message))
        # The server waits for its buffer to drain, so a whole model in one message would look like a stall.
        for offset in range(0, len(message["body"]), _DOWNLOAD_CHUNK_BYTES):
            chunk = message["body"][offset : offset + _DOWNLOAD_CHUNK_BYTES]
            await timeout.wait_for(send({**message, "body": chunk}))
            timeout.add_bytes(len(chunk))
        return None

    return send_limited


def build_too_large_error(max_bytes: int) -> HTTPException:
    limit = f"{max_bytes >> 20} MB. Send a smaller file" if max_bytes >> 20 else f"{max_bytes >> 10} KB"
    return HTTPException(413, f"The body is over {limit}.")
