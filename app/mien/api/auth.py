"""The checks that run before a request's body is read: API key, role, size limit, request slot and field names."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any, ClassVar

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.requests import HTTPConnection
from fastapi.routing import APIRoute

from mien.api import idempotency
from mien.api.dependencies import get_limiters, get_services
from mien.api.forms import build_field_validator
from mien.api.problems import describe_problem_responses
from mien.api.transfer import build_too_large_error, limit_body
from mien.errors import Forbidden, Unauthorized
from mien.schemas import Key, Role

type Handler = Callable[[Request], Coroutine[Any, Any, Response]]

MAX_JSON_BYTES = 2**17
_ROLE_RANKS = {"identify": 0, "enrol": 1, "admin": 2}


class AuthenticatedRoute(APIRoute):
    """FastAPI reads a body before it resolves dependencies, so the checks wrap its handler instead."""

    role: ClassVar[Role]
    requires_unscoped_key: ClassVar[bool]  # Refuse a key that is scoped to one collection.
    max_body_bytes: ClassVar[int | None]  # None for a streamed body.

    def __init__(self, *args: Any, openapi_extra: dict[str, Any] | None = None, **options: Any) -> None:
        extra = {"security": [{"key": []}], "x-role": self.role, **(openapi_extra or {})}
        # Searches change nothing, and an enrollment is idempotent by itself. Both have large bodies.
        is_write = self.role != "identify" and set(options["methods"]) != {"GET"}
        self.takes_idempotency_key = is_write and self.max_body_bytes in (MAX_JSON_BYTES, None)
        if self.takes_idempotency_key:
            extra["parameters"] = [idempotency.HEADER_PARAMETER]
        super().__init__(*args, openapi_extra=extra, **options)

    def get_route_handler(self) -> Handler:
        return self.add_checks(super().get_route_handler())

    def add_checks(self, handler: Handler) -> Handler:
        # CompreFace's clients send options that Mien does not use, and Prometheus may add parameters.
        validate_fields = build_field_validator(self) if self.path.startswith("/v1/") else None

        async def run_handler(request: Request) -> Response:
            if validate_fields:
                await validate_fields(request)
            return await handler(request)

        async def handle_request(request: Request) -> Response:
            headers, limiters = dict(request.scope["headers"]), get_limiters(request)
            key = request.state.key = await authenticate_request(request, secret := _parse_secret(headers))
            authorize_key(key, self.role, request.path_params.get("collection"), self.requires_unscoped_key)
            if self.max_body_bytes is not None and int(headers.get(b"content-length", 0)) > self.max_body_bytes:
                raise build_too_large_error(self.max_body_bytes)
            limiter = limiters.searches if self.role == "identify" else limiters.other_requests
            with limiter.acquire_slot(key.id) as slot:
                request.state.slot = slot
                request = Request(request.scope, limit_body(request.receive, self.max_body_bytes, slot))
                if self.takes_idempotency_key and b"idempotency-key" in headers:
                    is_streamed = self.max_body_bytes is None
                    return await idempotency.run_once(run_handler, request, secret, is_body_streamed=is_streamed)
                return await run_handler(request)

        return handle_request


def authorize_key(key: Key, role: Role, collection_name: str | None, requires_unscoped_key: bool = False) -> None:
    if _ROLE_RANKS[key.role] < _ROLE_RANKS[role]:
        raise Forbidden(f"This needs an API key with the role '{role}', and this key's role is '{key.role}'.")
    if key.collection and (requires_unscoped_key or collection_name not in (None, key.collection)):
        raise Forbidden(f"This API key is scoped to the collection '{key.collection}'.")


def create_router(
    role: Role,
    prefix: str,
    tag: str,
    *,
    requires_unscoped_key: bool = False,
    max_body_bytes: int | None = MAX_JSON_BYTES,
    route_class: type[AuthenticatedRoute] = AuthenticatedRoute,
) -> APIRouter:
    """Return a router whose routes need an API key with at least `role`."""
    policy = {"role": role, "requires_unscoped_key": requires_unscoped_key, "max_body_bytes": max_body_bytes}
    responses = describe_problem_responses(400, 401, 403, 404, 408, 409, 413, 422, 503)
    return APIRouter(prefix=prefix, tags=[tag], route_class=type("Route", (route_class,), policy), responses=responses)


def _parse_secret(headers: Mapping[bytes, bytes]) -> str:
    scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer":
        secret = headers.get(b"x-api-key", b"")  # The header that CompreFace's clients use.
    return secret.decode(errors="replace").strip()


async def authenticate_request(request: HTTPConnection, secret: str) -> Key:
    if not secret:
        raise Unauthorized("Send an API key: 'Authorization: Bearer KEY'. The start-up output says where the first is.")
    key_service = get_services(request).keys
    if not key_service.is_lookup_blocking(secret):
        return key_service.authenticate_key(secret)
    with get_limiters(request).key_lookups.acquire_slot(secret):
        return await run_in_threadpool(key_service.authenticate_key, secret)
