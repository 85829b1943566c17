"""Form and query fields.

Multipart forms are read in memory. FastAPI's own reader spools to disk, and takes as long as face detection.
"""

import io
import json
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import Any

from fastapi import Request, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.openapi.constants import REF_TEMPLATE
from fastapi.routing import APIRoute
from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header
from pydantic import BaseModel, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import BytesSchema, WithDefaultSchema
from starlette.datastructures import QueryParams

from mien.api.json_body import decode_base64_field, read_json_object
from mien.errors import InvalidRequest, format_validation_errors

type _Entry = tuple[str, object, Any]  # A field's name, its annotation and the value that was sent.

_MULTIPART, _JSON = "multipart/form-data", "application/json"
_FILE_TYPES, _FILE_LIST_TYPES = (bytes, bytes | None), (list[bytes], list[bytes] | None)
_MAX_PART_COUNT = 256
_MAX_TEXT_BYTES = 2**20
_MAX_QUOTED_NAME_LENGTH = 40


class _MultipartSchemaGenerator(GenerateJsonSchema):
    def bytes_schema(self, schema: BytesSchema) -> JsonSchemaValue:
        return {"type": "string", "format": "binary"}

    def default_schema(self, schema: WithDefaultSchema) -> JsonSchemaValue:
        """Swagger UI sends a field's example, or else invents a value, so an optional field's example is empty."""
        json_schema = super().default_schema(schema)
        return json_schema | {"examples": [""]} if json_schema.get("default", ...) is None else json_schema


class _JsonSchemaGenerator(GenerateJsonSchema):
    def bytes_schema(self, schema: BytesSchema) -> JsonSchemaValue:
        return {"type": "string", "contentEncoding": "base64"}


async def read_form[Form: BaseModel](request: Request, form_type: type[Form], *, ignore_unknown: bool = False) -> Form:
    """Read a multipart form, or a JSON object of the same fields. A field of `bytes`, or a list of them, is a file."""
    media_type, options = parse_options_header(request.headers.get("content-type", ""))
    entries: Iterable[tuple[str, Any]]
    if media_type == _MULTIPART:
        entries, convert_entries = await _read_parts(request, options), _convert_parts
    elif media_type == _JSON:
        entries, convert_entries = (await read_json_object(request)).items(), _convert_members
    else:
        raise InvalidRequest(f"Send a multipart form, as curl -F image=@photo.jpg does, or {_JSON}.")
    fields = form_type.model_fields
    if not ignore_unknown:
        _reject_unknown_fields("form", (name for name, _ in entries), fields)
    values = convert_entries((name, fields[name].annotation, value) for name, value in entries if name in fields)
    try:
        return form_type.model_validate(values)
    except ValidationError as error:
        raise InvalidRequest(format_validation_errors(error.errors())) from None


def _convert_parts(entries: Iterable[_Entry]) -> dict[str, Any]:
    """A part that is not a file is UTF-8, and absent if it is empty."""
    values: dict[str, Any] = {}
    for name, annotation, data in entries:
        if annotation in _FILE_LIST_TYPES:
            values.setdefault(name, []).append(data)
        elif name in values:
            raise InvalidRequest(f"{name}: send it once.")
        elif annotation in _FILE_TYPES:
            values[name] = data
        elif data:
            _check_text_length(name, data)
            try:
                values[name] = data.decode("utf-8-sig")
            except UnicodeDecodeError:
                raise InvalidRequest(f"{name}: send it as UTF-8.") from None
    return values


def _convert_members(entries: Iterable[_Entry]) -> dict[str, Any]:
    """A member that is null is absent. One file may stand for a list of one."""
    values: dict[str, Any] = {}
    for name, annotation, value in entries:
        if value is None:
            continue
        if annotation in _FILE_LIST_TYPES:
            value = [decode_base64_field(name, item) for item in (value if isinstance(value, list) else [value])]
        elif annotation in _FILE_TYPES:
            value = decode_base64_field(name, value)
        elif isinstance(value, str):
            _check_text_length(name, value)
        values[name] = value
    return values


def _check_text_length(name: str, text: str | bytes) -> None:
    if len(text) > _MAX_TEXT_BYTES:
        raise InvalidRequest(f"{name}: it has over {_MAX_TEXT_BYTES} bytes.")


def parse_json_text(value: object) -> Any:
    """A multipart form sends an object or an array as JSON text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError, RecursionError:
        raise ValueError("give JSON") from None


def build_field_validator(route: APIRoute) -> Callable[[Request], Awaitable[None]]:
    """Return a check that refuses query fields that `route` does not declare, and a form if it takes no body."""
    fields = get_flat_params(route.dependant)
    query_names = [field.alias for field in fields if isinstance(field.field_info, params.Query)]
    takes_body = bool(route.dependant.body_params) or "requestBody" in (route.openapi_extra or {})

    async def validate_fields(request: Request) -> None:
        if request.scope["query_string"]:
            _reject_unknown_fields("query", request.query_params, query_names)
        if not takes_body:
            _reject_unknown_fields("form", await _read_form_names(request), ())

    return validate_fields


def _reject_unknown_fields(location: str, names: Iterable[str], known_names: Collection[str]) -> None:
    for name in names:
        if name not in known_names:
            expected = f"these {location} fields: {', '.join(known_names)}" if known_names else f"no {location} fields"
            # `!a` escapes control characters, which a terminal or a log would interpret.
            quoted_name = f"{name[:_MAX_QUOTED_NAME_LENGTH]!a}"
            raise InvalidRequest(f"Unknown {location} field {quoted_name}. This route takes {expected}.")


async def _read_form_names(request: Request) -> Iterable[str]:
    media_type, options = parse_options_header(request.headers.get("content-type", ""))
    if media_type == _MULTIPART:
        return [name for name, _ in await _read_parts(request, options)]
    return QueryParams(await request.body()) if media_type == "application/x-www-form-urlencoded" else ()


def describe_form(form_type: type[BaseModel]) -> dict[str, Any]:
    """Return the OpenAPI request body. `build_openapi_schema` moves each schema's `$defs` to the components."""
    content = {
        media_type: {"schema": form_type.model_json_schema(ref_template=REF_TEMPLATE, schema_generator=generator)}
        for media_type, generator in ((_MULTIPART, _MultipartSchemaGenerator), (_JSON, _JsonSchemaGenerator))
    }
    return {"requestBody": {"required": True, "content": content}}


async def _read_parts(request: Request, options: Mapping[str, str]) -> list[tuple[str, bytes]]:
    parts: list[tuple[str, io.BytesIO]] = []  # `getvalue` makes no copy, whereas joining chunks would.
    try:
        # Any bytes are valid Latin-1, so a file name, which nothing reads, cannot cause an error.
        with PushMultipartParser(
            options.get("boundary", ""), max_segment_count=_MAX_PART_COUNT, header_charset="latin-1"
        ) as parser:
            async for chunk in request.stream():
                for event in parser.parse(chunk) if chunk and not parser.closed else ():
                    if isinstance(event, MultipartSegment):
                        parts.append((event.name, io.BytesIO()))
                    elif event:
                        parts[-1][1].write(event)
    except MultipartError as error:
        raise InvalidRequest(f"The multipart form is malformed: {error}.") from None
    return [(name, content.getvalue()) for name, content in parts]
