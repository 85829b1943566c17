"""Validated field types. Every valid value can be stored and read back, and every valid id fits in a URL path."""

import json
import unicodedata
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, Field

from mien.errors import InvalidRequest

COLLECTION_NAME = "[a-z0-9_-]{1,64}"
_ZERO_WIDTH_JOINERS = dict.fromkeys([0x200C, 0x200D])  # Not `isprintable`, but required in Persian and Indic text.
_BLANK_CHARACTERS = " \u115f\u1160\u2800\u3164\uffa0"  # The printable characters that render as a space.
_MAX_TEXT_LENGTH = 200
_MAX_UNNORMALIZED_LENGTH = 4 * _MAX_TEXT_LENGTH  # NFC composes at most 4 code points into one.
_MAX_SAFE_INTEGER = 2**53  # JSON parsers that use doubles are exact up to here.
_MAX_METADATA_BYTES = 16_384
_MAX_METADATA_DEPTH = 16
_MAX_EXPIRY_YEAR = 4999  # Within the range of an archive's times.


def normalize_person_id(text: str) -> str:
    """Return the id in NFC, or raise ValueError."""
    if len(text) > _MAX_UNNORMALIZED_LENGTH or len(text := unicodedata.normalize("NFC", text)) > _MAX_TEXT_LENGTH:
        raise ValueError(f"an id must have at most {_MAX_TEXT_LENGTH} characters")
    visible = text.translate(_ZERO_WIDTH_JOINERS)
    if not visible.strip() or text in (".", ".."):
        raise ValueError("an id cannot be blank, '.' or '..'")
    if "/" in text or not visible.isprintable():
        raise ValueError("an id must contain only printable characters, and no '/'")
    return text


def validate_new_person_id(text: str) -> None:
    """Raise InvalidRequest if `text` has surrounding whitespace. Stored ids that have it stay valid."""
    visible = text.translate(_ZERO_WIDTH_JOINERS)
    if visible != visible.strip(_BLANK_CHARACTERS):
        raise InvalidRequest("person: a new id cannot begin or end with whitespace. Remove it.")


def _normalize_printable_text(text: str) -> str:
    if not text.translate(_ZERO_WIDTH_JOINERS).isprintable():
        raise ValueError("the text must contain only printable characters")
    return unicodedata.normalize("NFC", text)


def validate_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    containers: list[Any] = [metadata]
    for _ in range(_MAX_METADATA_DEPTH):
        child_lists = (value.values() if isinstance(value, dict) else value for value in containers)
        containers = [value for children in child_lists for value in children if isinstance(value, dict | list)]
    if containers:
        raise ValueError(f"metadata must be nested at most {_MAX_METADATA_DEPTH} levels deep")
    try:
        size_bytes = len(json.dumps(metadata, allow_nan=False, ensure_ascii=False).encode())
    except ValueError:
        raise ValueError("metadata must not contain NaN, infinity or unpaired surrogates") from None
    if size_bytes > _MAX_METADATA_BYTES:
        raise ValueError(f"metadata is {size_bytes} bytes of JSON; the limit is {_MAX_METADATA_BYTES}")
    return metadata


def _validate_expiry(moment: datetime) -> datetime:
    if moment <= datetime.now(UTC):  # A mistyped year would otherwise erase the person.
        raise ValueError("it must be in the future. To erase the person now, delete them")
    if moment.year > _MAX_EXPIRY_YEAR:
        raise ValueError(f"its year must be at most {_MAX_EXPIRY_YEAR}")
    return moment


def to_timestamp(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


ExpiryTime = Annotated[
    AwareDatetime,
    AfterValidator(_validate_expiry),
    Field(
        description="RFC 3339. The person cannot be matched from then, and is erased.",
        examples=["2099-01-31T18:00:00Z"],
    ),
]
PersonId = Annotated[
    str,
    AfterValidator(normalize_person_id),
    Field(description="A caller-defined id: 1 to 200 printable characters, without `/`.", examples=["e-1042"]),
]
CollectionName = Annotated[str, Field(pattern=f"^{COLLECTION_NAME}$", examples=["default"])]
Text = Annotated[str, Field(max_length=_MAX_TEXT_LENGTH), AfterValidator(_normalize_printable_text)]
Metadata = Annotated[dict[str, Any], AfterValidator(validate_metadata), Field(examples=[{"team": "stores"}])]
IntegerId = Annotated[int, Field(ge=0, le=_MAX_SAFE_INTEGER)]  # The id of a face, a model or an API key.
