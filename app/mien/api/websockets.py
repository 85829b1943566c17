"""What the WebSocket routes share: authentication by the first message, limits, and errors as problem documents."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from fastapi import HTTPException, WebSocket, WebSocketDisconnect, status
from pydantic import BaseModel, ValidationError

from mien.api.auth import authenticate_request, authorize_key
from mien.api.dependencies import get_limiters
from mien.api.problems import build_problem, classify_error
from mien.errors import InvalidRequest, MienError, Unauthorized, format_validation_errors
from mien.schemas import Problem, Role
from mien.schemas.tracks import LiveStart
from mien.services.context import RequestContext

_AUTHENTICATION_TIMEOUT_SECONDS = 10
_IDLE_TIMEOUT_SECONDS = 60
_REAUTHENTICATION_INTERVAL_SECONDS = 1
_MAX_TEXT_LENGTH = 4096


@dataclass
class AuthenticatedSocket:
    websocket: WebSocket
    start: LiveStart
    context: RequestContext
    _authenticated_time: float

    async def receive_message(self) -> str | bytes:
        message = await _receive_message(self.websocket, _IDLE_TIMEOUT_SECONDS)
        await self.renew_authentication()
        return message

    async def send_message(self, message: BaseModel | bytes) -> None:
        await _send_message(self.websocket, message)

    async def renew_authentication(self) -> None:
        """Raise Unauthorized once the key has been revoked."""
        if time.monotonic() - self._authenticated_time >= _REAUTHENTICATION_INTERVAL_SECONDS:
            await authenticate_request(self.websocket, self.start.key.strip())
            self._authenticated_time = time.monotonic()


@asynccontextmanager
async def serve_socket(websocket: WebSocket) -> AsyncIterator[None]:
    """Accept the connection, and close it after the block. An error is sent as the last message."""
    await websocket.accept()
    with suppress(WebSocketDisconnect, TimeoutError):
        close_code = status.WS_1000_NORMAL_CLOSURE
        try:
            yield
        except (MienError, HTTPException) as error:
            problem = build_error_message(error)
            is_transient = problem.status == status.HTTP_503_SERVICE_UNAVAILABLE
            close_code = status.WS_1013_TRY_AGAIN_LATER if is_transient else status.WS_1008_POLICY_VIOLATION
            await _send_message(websocket, problem)
        await websocket.close(close_code)


@asynccontextmanager
async def authenticate_socket(
    websocket: WebSocket, role: Role, collection_name: str
) -> AsyncIterator[AuthenticatedSocket]:
    """Read the first message, and hold one of its key's session slots."""
    if isinstance(message := await _receive_message(websocket, _AUTHENTICATION_TIMEOUT_SECONDS), bytes):
        raise Unauthorized('Send an API key as the first message, in text: {"key": "KEY"}.')
    start = parse_message(message, LiveStart)
    key = await authenticate_request(websocket, start.key.strip())
    authorize_key(key, role, collection_name)
    with get_limiters(websocket).live_sessions.acquire_slot(key.id):
        yield AuthenticatedSocket(
            websocket, start, RequestContext(key, collection_name, lambda: None), time.monotonic()
        )


def parse_message[Message: BaseModel](text: str, message_type: type[Message]) -> Message:
    if len(text) > _MAX_TEXT_LENGTH:
        raise InvalidRequest(f"A text message has over {_MAX_TEXT_LENGTH} characters. Send frames as binary messages.")
    try:
        return message_type.model_validate_json(text)
    except ValidationError as error:
        raise InvalidRequest(format_validation_errors(error.errors(), "message")) from None


def build_error_message(error: Exception) -> Problem:
    return build_problem(*classify_error(error), **getattr(error, "extra", {}))


async def _receive_message(websocket: WebSocket, timeout_seconds: float) -> str | bytes:
    try:
        async with asyncio.timeout(timeout_seconds):
            message = await websocket.receive()
    except TimeoutError:
        raise HTTPException(408, f"No message arrived within {timeout_seconds} s.") from None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(message["code"])
    return message["bytes"] if message.get("text") is None else message["text"]


async def _send_message(websocket: WebSocket, message: BaseModel | bytes) -> None:
    async with asyncio.timeout(_IDLE_TIMEOUT_SECONDS):
        await (
            websocket.send_bytes(message)
            if isinstance(message, bytes)
            else websocket.send_text(message.model_dump_json())
        )
