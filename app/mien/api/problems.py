"""Mapping errors to HTTP statuses and RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from mien import errors
from mien.schemas import Problem

HANDLED_ERRORS = (errors.MienError, RequestValidationError, HTTPException, ClientDisconnect)
DEFAULT_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

_MEDIA_TYPE = "application/problem+json"
_STATUSES_BY_ERROR: dict[type[errors.MienError], int] = {
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.PersonChanged: 409,
    errors.FaceMismatch: 409,
    errors.ImageTooLarge: 413,
    errors.VideoTooLarge: 413,
    errors.InvalidRequest: 422,
    errors.UnreadableVideo: 422,
    errors.UnreadableImage: 422,
    errors.NoFace: 422,
    errors.MultipleFaces: 422,
    errors.PoorQuality: 422,
    errors.NotEnoughData: 422,
    errors.DamagedArchive: 422,
    errors.ModelMissing: 422,
    errors.Unavailable: 503,
    errors.ModelUnavailable: 503,
}
_CODES_BY_STATUS = {
    404: "not_found",
    405: "method_not_allowed",
    408: "timeout",
    413: "image_too_large",
    503: "unavailable",
}


def describe_problem_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` entries for `statuses`."""
    content = {_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


def list_error_codes() -> list[str]:
    """Return every `code` that a problem document can have."""
    return sorted({errors.MienError.code, *(error.code for error in _STATUSES_BY_ERROR), *_CODES_BY_STATUS.values()})


def classify_error(error: Exception) -> tuple[int, str, str]:
    """Return the status, code and detail of one of HANDLED_ERRORS."""
    if isinstance(error, errors.MienError):
        return _STATUSES_BY_ERROR.get(type(error), 500), error.code, error.detail
    if isinstance(error, RequestValidationError):
        return 422, errors.InvalidRequest.code, errors.format_validation_errors(error.errors())
    if isinstance(error, HTTPException):
        return error.status_code, _CODES_BY_STATUS.get(error.status_code, errors.InvalidRequest.code), error.detail
    return 400, errors.InvalidRequest.code, "The connection closed before the body ended."


def build_problem(status: int, code: str, detail: str, **extra: Any) -> Problem:
    return Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail, **extra)


def build_problem_response(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None, **extra: Any
) -> Response:
    body = build_problem(status, code, detail, **extra).model_dump_json(exclude_none=True)
    return Response(body, status, headers or DEFAULT_HEADERS_BY_STATUS.get(status), _MEDIA_TYPE)


def install_error_handlers(app: FastAPI) -> None:
    for error_type in HANDLED_ERRORS:
        app.add_exception_handler(error_type, handle_error)


async def handle_error(request: Request, error: Exception) -> Response:
    status, code, detail = classify_error(error)
    request.state.error_code = code
    return build_problem_response(status, code, detail, getattr(error, "headers", None), **getattr(error, "extra", {}))
