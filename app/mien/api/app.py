"""Assembling the ASGI application."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager

from anyio import to_thread
from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from mien.api import console
from mien.api.compreface import analysis as compreface_analysis
from mien.api.compreface import routes as compreface
from mien.api.dependencies import Services
from mien.api.fast_path import FastPathMiddleware
from mien.api.limits import RequestLimiters
from mien.api.openapi import build_openapi_schema
from mien.api.problems import install_error_handlers
from mien.api.request_logging import RequestLoggingMiddleware
from mien.api.routes import (
    analysis,
    archive,
    challenges,
    collections,
    enrollment,
    events,
    health,
    identification,
    imports,
    jobs,
    keys,
    live,
    models,
    people,
    streams,
    video,
)
from mien.services.health import VERSION

_EXPOSED_HEADERS = ("Content-Disposition", "Idempotent-Replayed", "Retry-After", "X-Request-ID")
_ROUTERS = (  # Matched in this order, so the most frequent requests come first.
    identification.router,
    enrollment.router,
    compreface.search_router,
    compreface.enrollment_router,
    analysis.router,
    compreface_analysis.router,
    challenges.issue_router,
    challenges.answer_router,
    video.burst_router,
    video.upload_router,
    live.router,
    people.router,
    imports.router,
    streams.router,
    events.router,
    events.admin_router,
    collections.lifecycle_router,
    collections.read_router,
    collections.update_router,
    jobs.router,
    models.router,
    archive.export_router,
    archive.person_router,
    archive.restore_router,
    keys.own_key_router,
    keys.admin_router,
    health.router,
    health.admin_router,
    health.metrics_router,
    compreface.management_router,
    console.router,
)


def build_app(
    services: Services,
    max_requests_per_key: int,
    cors_origins: Sequence[str],
    run_service: Callable[[], AbstractContextManager[None]],
) -> FastAPI:
    """`run_service` is entered before the first request, and exited after the last."""
    limiters = RequestLimiters(max_requests_per_key)

    @asynccontextmanager
    async def run_lifespan(_: FastAPI) -> AsyncIterator[None]:
        to_thread.current_default_thread_limiter().total_tokens = limiters.max_thread_count
        with run_service():
            yield

    app: FastAPI = FastAPIOffline(
        title="Mien",
        version=VERSION,
        summary="Face identification. Enroll faces, then identify the people in a photo.",
        redoc_url=None,
        redirect_slashes=False,  # `people/` has an empty id, and must not reach `people`.
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Its spans would hold person ids.
        lifespan=run_lifespan,
    )
    app.state.services, app.state.limiters = services, limiters
    for router in _ROUTERS:
        app.include_router(router)
    install_error_handlers(app)
    app.add_middleware(FastPathMiddleware, routers=[identification.router, enrollment.router])
    app.add_middleware(RequestLoggingMiddleware)
    if cors_origins:  # Outermost, so that a page can read every error. Keys are headers, so cookies are not allowed.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=_EXPOSED_HEADERS,
        )
    app.openapi = lambda: app.openapi_schema or build_openapi_schema(app)  # type: ignore[method-assign]
    return app
