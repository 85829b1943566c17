"""JSON request bodies that carry files in base64."""

import io
from typing import Any

import pybase64
from fastapi import Request
from pydantic_core import from_json

from mien.errors import InvalidRequest

# Parsing blocks the event loop, and its cost follows the number of values and escapes, not the size of the body.
_MAX_SEPARATOR_COUNT = 2**16
_MAX_ESCAPE_COUNT = 2**21  # Twice what an encoder that escapes `/`, `+` and line breaks writes in 25 MB.
_MAX_DATA_URL_PREFIX_LENGTH = 200


async def read_json_object(request: Request) -> dict[str, Any]:
    body, separator_count, escape_count = io.BytesIO(), 0, 0
    async for chunk in request.stream():
        body.write(chunk)
        separator_count += _count_bytes(chunk, b",[{")
        escape_count += _count_bytes(chunk, b"\\")
        if separator_count > _MAX_SEPARATOR_COUNT or escape_count > _MAX_ESCAPE_COUNT:
            raise InvalidRequest(
                f"The JSON body has over {_MAX_SEPARATOR_COUNT} values or {_MAX_ESCAPE_COUNT} escapes. "
                "Send a file as one base64 string."
            )
    await request.state.slot.wait_for_read_turn()
    try:
        members = from_json(body.getvalue().removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise InvalidRequest(f"The body is not valid JSON: {error}.") from None
    if not isinstance(members, dict):
        raise InvalidRequest("The JSON body must be an object.")
    return members


def decode_base64_field(name: str, value: object) -> bytes:
    """`value` is base64, with optional padding and line breaks, or a `data:` URL of it."""
    if isinstance(value, str):
        start = value.find(";base64,", 0, _MAX_DATA_URL_PREFIX_LENGTH) if value.startswith("data:") else -1
        text = value[start + len(";base64,") :] if start >= 0 else value
        try:
            return pybase64.b64decode(text.rstrip().rstrip("="), padded=False, ignorechars=b" \t\r\n")
        except ValueError:
            pass
    raise InvalidRequest(f"{name}: send a string in standard base64 (A-Z, a-z, 0-9, + and /), or a base64 data: URL.")


def _count_bytes(chunk: bytes, values: bytes) -> int:
    return sum(chunk.count(value) for value in values if value in chunk)  # `in` is 50 times as fast as `count`.
