"""CompreFace's conventions for choosing a collection, uploading an image and reporting an error."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, TypeAdapter

from mien.api.auth import MAX_JSON_BYTES, AuthenticatedRoute, Handler, create_router
from mien.api.compreface.schemas import Failure
from mien.api.dependencies import CurrentKey, build_request_context
from mien.api.forms import describe_form, read_form
from mien.api.problems import DEFAULT_HEADERS_BY_STATUS, HANDLED_ERRORS, classify_error
from mien.schemas import Role
from mien.schemas.fields import PersonId
from mien.services.collections import DEFAULT_COLLECTION
from mien.services.context import RequestContext

_COMPREFACE_ERROR_CODES = {
    "unauthorized": 20,
    "unreadable_image": 21,
    "image_too_large": 26,
    "no_face": 28,
    "poor_quality": 28,
    "multiple_faces": 31,
    "invalid_request": 36,
    "face_mismatch": 36,
    "unavailable": 41,
    "model_unavailable": 41,
    "not_found": 42,
    "conflict": 43,
}


class _FileForm(BaseModel):
    file: bytes


IMAGE_REQUEST_BODY = describe_form(_FileForm)
# OpenAPI cannot require one of two locations, so a generated client always sends `subject` in the query.
_SUBJECT_PARAMETER = {
    "name": "subject",
    "in": "query",
    "required": True,
    "description": "A multipart form can send it as a field instead.",
    "schema": TypeAdapter(PersonId).json_schema(),
}
EXAMPLE_REQUEST = {**IMAGE_REQUEST_BODY, "parameters": [_SUBJECT_PARAMETER]}


class ExampleUpload(BaseModel):
    file: bytes
    subject: PersonId | None = None


class _CompreFaceRoute(AuthenticatedRoute):
    def get_route_handler(self) -> Handler:
        handler = super().get_route_handler()

        async def translate_errors(request: Request) -> Response:
            try:
                return await handler(request)
            except HANDLED_ERRORS as error:
                status, code, detail = classify_error(error)
                headers = DEFAULT_HEADERS_BY_STATUS[503] if status == 503 else getattr(error, "headers", None)
            request.state.error_code = code
            if code == "multiple_faces":  # These routes take no box.
                detail = "The photo shows several faces. Send one that shows only this person."
            failure = Failure(code=_COMPREFACE_ERROR_CODES.get(code, 0), message=detail)
            return JSONResponse(failure.model_dump(), 400 if status in (409, 422) else status, headers)

        return translate_errors


def create_compreface_router(
    role: Role, max_body_bytes: int = MAX_JSON_BYTES, prefix: str = "/api/v1/recognition"
) -> APIRouter:
    router = create_router(role, prefix, "CompreFace", max_body_bytes=max_body_bytes, route_class=_CompreFaceRoute)
    router.responses = {status: {"model": Failure} for status in (400, 401, 403, 404, 408, 413, "4XX", 503)}
    return router


def add_trailing_slash_routes(router: APIRouter) -> None:
    """Serve each route of `router` with a trailing slash too. Many clients do not follow a redirect of a POST."""
    for route in [route for route in router.routes if isinstance(route, AuthenticatedRoute)]:
        router.add_api_route(
            route.path.removeprefix(router.prefix) + "/",
            route.endpoint,
            methods=route.methods,
            name=route.name,
            status_code=route.status_code,
            response_model=route.response_model,
            include_in_schema=False,
        )


async def _provide_collection_name(key: CurrentKey) -> str:
    return key.collection or DEFAULT_COLLECTION


CurrentCollection = Annotated[str, Depends(_provide_collection_name)]


async def _provide_context(request: Request, collection: CurrentCollection) -> RequestContext:
    return build_request_context(request, collection)


async def _read_example(request: Request) -> ExampleUpload:
    return await read_form(request, ExampleUpload, ignore_unknown=True)


async def _read_image(request: Request) -> bytes:
    return (await read_form(request, _FileForm, ignore_unknown=True)).file


CurrentContext = Annotated[RequestContext, Depends(_provide_context)]
UploadedImage = Annotated[bytes, Depends(_read_image)]
UploadedExample = Annotated[ExampleUpload, Depends(_read_example)]
