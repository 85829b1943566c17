"""Converts HTTP responses to schema models and exceptions."""

from http import HTTPStatus

import httpx
from pydantic import BaseModel, ValidationError

from mien.errors import ImageTooLarge, MienError, Unavailable
from mien.schemas import Event, Problem

_ERROR_CLASSES_BY_CODE = {error_class.code: error_class for error_class in MienError.__subclasses__()}
_ERROR_CLASSES_BY_PROXY_STATUS: dict[int, type[MienError]] = {
    HTTPStatus.CONTENT_TOO_LARGE: ImageTooLarge,
    HTTPStatus.TOO_MANY_REQUESTS: Unavailable,
    HTTPStatus.BAD_GATEWAY: Unavailable,
    HTTPStatus.SERVICE_UNAVAILABLE: Unavailable,
    HTTPStatus.GATEWAY_TIMEOUT: Unavailable,
}


def parse_response[Model: BaseModel](response: httpx.Response, model_class: type[Model], base_url: str) -> Model:
    try:
        return model_class.model_validate_json(response.content)
    except ValidationError:
        raise _build_proxy_error(response, base_url) from None


def parse_server_sent_events(data: bytes) -> tuple[list[Event], bytes]:
    """Return the events in the complete lines of `data`, and the rest. The service sends each in one `data` line."""
    *lines, incomplete_line = data.split(b"\n")
    payloads = (line.removeprefix(b"data:") for line in lines if line.startswith(b"data:"))
    return [Event.model_validate_json(payload) for payload in payloads], incomplete_line


def build_error(failure: httpx.Response | httpx.RequestError, base_url: str) -> MienError:
    """Return the exception for an error response or a transport error."""
    if isinstance(failure, httpx.RequestError):
        return Unavailable(f"No response from {base_url} ({str(failure) or type(failure).__name__}).")
    try:
        return convert_problem(Problem.model_validate_json(failure.content))
    except ValidationError:
        return _build_proxy_error(failure, base_url)


def convert_problem(problem: Problem) -> MienError:
    extra = problem.model_dump(include={"boxes", "reason", "resource"}, exclude_none=True)
    return _ERROR_CLASSES_BY_CODE.get(problem.code, MienError)(problem.detail, **extra)


def _build_proxy_error(response: httpx.Response, base_url: str) -> MienError:
    """Return the exception for a response that a proxy or another server produced."""
    return _ERROR_CLASSES_BY_PROXY_STATUS.get(response.status_code, MienError)(
        f"{base_url} returned status {response.status_code} with a body that is not a Mien response. "
        "Check the URL and any proxy in front of the service."
    )
