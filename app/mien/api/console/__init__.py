"""The web console: static files that call the public API with the user's API key."""

import mimetypes
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
_MEDIA_TYPES = mimetypes.MimeTypes()  # Python's own table: Windows' registry may map .js to text/plain.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.api_route("/", methods=["GET", "HEAD"])
async def get_console_page() -> FileResponse:
    return await get_console_file("index.html")


@router.get("/console/{name}")
async def get_console_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404, "The console has no such file.")
    return FileResponse(_FILES[name], headers=_HEADERS, media_type=_MEDIA_TYPES.guess_type(name)[0])
