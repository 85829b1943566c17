"""The WebSocket routes: identification in a client's frames, and the preview of a stream."""

import time
from contextlib import aclosing, suppress

from fastapi import APIRouter, WebSocket

from mien.api.dependencies import get_services
from mien.api.websockets import (
    AuthenticatedSocket,
    authenticate_socket,
    build_error_message,
    parse_message,
    serve_socket,
)
from mien.errors import ImageTooLarge, MienError, UnreadableImage
from mien.schemas.fields import CollectionName
from mien.schemas.streams import StreamName
from mien.schemas.tracks import LiveControl
from mien.services.identification import IdentifyOptions
from mien.services.video import LiveSession

router = APIRouter()


@router.websocket("/v1/collections/{collection}/live")
async def identify_live_frames(websocket: WebSocket, collection: CollectionName) -> None:
    async with serve_socket(websocket), authenticate_socket(websocket, "identify", collection) as socket:
        options = IdentifyOptions(socket.start.top_k, liveness=socket.start.liveness)
        session = await get_services(websocket).video.start_session(socket.context, options)
        try:
            await _answer_frames(socket, session)
        except Exception:
            with suppress(MienError):
                await session.finish_tracks()  # It records the events of the undecided tracks.
            raise
        await socket.send_message(await session.finish_tracks())


async def _answer_frames(socket: AuthenticatedSocket, session: LiveSession) -> None:
    """Answer each frame with one message, until the client ends the session."""
    start_time, seconds = None, None
    while True:
        if isinstance(message := await socket.receive_message(), str):
            if (control := parse_message(message, LiveControl)).end:
                return
            seconds = control.seconds
            continue
        start_time = start_time or time.monotonic()
        try:
            answer = await session.process_frame(message, time.monotonic() - start_time if seconds is None else seconds)
        except (UnreadableImage, ImageTooLarge) as error:
            await socket.send_message(build_error_message(error))
        else:
            await socket.send_message(answer)
        seconds = None


@router.websocket("/v1/admin/collections/{collection}/streams/{stream}/live")
async def preview_stream(websocket: WebSocket, collection: CollectionName, stream: StreamName) -> None:
    """Send a frame's tracks and then its JPEG. Each message from the client asks for one more frame."""
    async with (
        serve_socket(websocket),
        authenticate_socket(websocket, "admin", collection) as socket,
        aclosing(get_services(websocket).streams.preview_stream(socket.context, stream)) as previews,
    ):
        async for tracked_frame, jpeg in previews:
            await socket.send_message(tracked_frame)
            await socket.send_message(jpeg)
            await socket.receive_message()
