"""A request id, a log line and a latency metric for every request."""

import logging
import re
import secrets
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mien.api.problems import build_problem_response
from mien.observability.logging import write_log_entry
from mien.observability.metrics import observe_request

log = logging.getLogger("mien.request")

_REQUEST_ID_PATTERN = re.compile(rb"[\w.-]{1,64}")
_KNOWN_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}  # Any other would be an unbounded metric label.
_UNLOGGED_ROUTE_PREFIXES = ("/health", "/metrics")  # Logged only if they fail.
_PUBLIC_HEADERS = [(b"x-content-type-options", b"nosniff")]
_AUTHENTICATED_HEADERS = [*_PUBLIC_HEADERS, (b"cache-control", b"no-store")]  # Faces and ids stay out of caches.


class RequestLoggingMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, status, request_id = time.perf_counter(), 0, _get_request_id(scope)
        state = scope.setdefault("state", {})

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = _AUTHENTICATED_HEADERS if "key" in state else _PUBLIC_HEADERS
                message["headers"] = [*message["headers"], *headers, (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except Exception:
            log.exception("request failed", extra={"request_id": request_id})
            if not status:  # Otherwise the server closes the connection, so that the response is seen as incomplete.
                detail = f"An internal error. The service's log has it under request {request_id}."
                await build_problem_response(500, "internal_error", detail)(scope, receive, send_with_headers)
        return _record_request(scope, request_id, status, time.perf_counter() - start_time)


def _get_request_id(scope: Scope) -> str:
    header = next((value for name, value in scope["headers"] if name == b"x-request-id"), b"")
    return header.decode() if _REQUEST_ID_PATTERN.fullmatch(header) else secrets.token_hex(8)


def _record_request(scope: Scope, request_id: str, status: int, duration_seconds: float) -> None:
    method = scope["method"] if scope["method"] in _KNOWN_METHODS else "other"
    route = getattr(scope.get("route"), "path", "other")  # The pattern, since the path may hold a person id.
    error_code = scope["state"].get("error_code", "")
    observe_request(method, route, status, error_code, duration_seconds)
    if status != 200 or not route.startswith(_UNLOGGED_ROUTE_PREFIXES):
        fields = {
            "request_id": request_id,
            "method": method,
            "route": route,
            "status": status,
            "code": error_code,
            "ms": round(1000 * duration_seconds, 1),
            "key_id": getattr(scope["state"].get("key"), "id", None),
        }
        write_log_entry("info", "request", fields)
