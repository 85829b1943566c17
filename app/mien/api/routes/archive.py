"""Export and restore, both streamed."""

import io
from collections.abc import AsyncIterator, Generator
from contextlib import suppress
from typing import Annotated, Any

from anyio import from_thread
from fastapi import Depends, Query, Request
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from mien.api.auth import create_router
from mien.api.dependencies import CurrentKey, ServicesDependency, get_limiters
from mien.api.transfer import limit_download
from mien.schemas import Collection
from mien.schemas.fields import CollectionName, PersonId

_PREFIX = "/v1/admin/collections/{collection}"
_BINARY_CONTENT = {"schema": {"type": "string", "format": "binary"}}
_BINARY_REQUEST_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": _BINARY_CONTENT}}}

export_router = create_router("admin", _PREFIX, "backups")
person_router = create_router("enrol", "/v1/collections/{collection}", "people")
restore_router = create_router("admin", _PREFIX, "backups", requires_unscoped_key=True, max_body_bytes=None)


class _ArchiveResponse(StreamingResponse):
    """Closes its generator, and so its transaction, even if the client disconnects or reads too slowly."""

    def __init__(self, chunks: Generator[bytes], file_name: str, media_type: str) -> None:
        headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
        super().__init__(chunks, headers=headers, media_type=media_type)
        self._chunks = chunks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with suppress(TimeoutError):  # The server closes the connection of an incomplete response.
                await super().__call__(scope, receive, limit_download(send))
        finally:
            self._chunks.close()


class _BodyStream(io.RawIOBase):
    """A request's body as a blocking file, for a worker thread to read."""

    def __init__(self, request: Request) -> None:
        self._chunks = request.stream()
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(from_thread.run(self._read_chunk))
        byte_count = min(len(buffer), len(self._unread))
        buffer[:byte_count], self._unread = self._unread[:byte_count], self._unread[byte_count:]
        return byte_count

    async def _read_chunk(self) -> bytes:
        return await anext(self._chunks, b"")


async def _hold_export_slot(request: Request, key: CurrentKey) -> AsyncIterator[None]:
    """The request slot is released when the response starts. This one is held until it ends."""
    with get_limiters(request).exports.acquire_slot(key.id):
        yield


@export_router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/gzip": _BINARY_CONTENT}}},
    dependencies=[Depends(_hold_export_slot)],
)
def export_collection(services: ServicesDependency, key: CurrentKey, collection: CollectionName) -> StreamingResponse:
    """A consistent snapshot of a live collection: its people, crops, models and settings."""
    chunks = services.collections.export_collection(key, collection)
    return _ArchiveResponse(chunks, f"{collection}.mien.gz", "application/gzip")


@person_router.get(
    "/people/{person}/export",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/zip": _BINARY_CONTENT}}},
    dependencies=[Depends(_hold_export_slot)],
)
def export_person(
    services: ServicesDependency, key: CurrentKey, collection: CollectionName, person: PersonId
) -> StreamingResponse:
    """All that is held on one person: id, metadata, crops, templates, events and audit entries."""
    return _ArchiveResponse(services.people.export_person(key, collection, person), "person.zip", "application/zip")


@restore_router.post("/restore", status_code=201, openapi_extra=_BINARY_REQUEST_BODY)
def restore_collection(
    services: ServicesDependency,
    key: CurrentKey,
    collection: CollectionName,
    request: Request,
    include_erased: Annotated[
        bool, Query(description="Also restore people who were erased or have expired since the export.")
    ] = False,
) -> Collection:
    """Create a collection from an archive, under a name that is unused or whose collection is empty."""
    stream = io.BufferedReader(_BodyStream(request))
    return services.collections.restore_collection(key, collection, stream, include_erased=include_erased)
