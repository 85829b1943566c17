"""Direct dispatch of the image routes, which skips FastAPI's routing and dependency resolution."""

import re
from collections.abc import Iterable

from fastapi import APIRouter, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from mien.api.auth import AuthenticatedRoute, Handler
from mien.api.problems import HANDLED_ERRORS, handle_error
from mien.schemas.fields import COLLECTION_NAME

_PATH_PATTERN = re.compile(f"/v1/collections/({COLLECTION_NAME})/([a-z-]+)")


class FastPathMiddleware:
    """Runs the same checks and the same endpoints, each of which takes a request and a collection's name."""

    def __init__(self, app: ASGIApp, routers: Iterable[APIRouter]) -> None:
        self._app = app
        routes = (route for router in routers for route in router.routes if isinstance(route, AuthenticatedRoute))
        self._routes = {route.path.rpartition("/")[2]: (route, _build_handler(route)) for route in routes}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match = scope.get("method") == "POST" and _PATH_PATTERN.fullmatch(scope["path"])
        if not match or match[2] not in self._routes:
            return await self._app(scope, receive, send)
        scope["route"], handler = self._routes[match[2]]
        scope["path_params"] = {"collection": match[1]}
        request = Request(scope, receive)
        try:
            response = await handler(request)
        except HANDLED_ERRORS as error:
            response = await handle_error(request, error)
        return await response(scope, receive, send)


def _build_handler(route: AuthenticatedRoute) -> Handler:
    async def call_endpoint(request: Request) -> Response:
        return await route.endpoint(request, **request.path_params)

    return route.add_checks(call_endpoint)
