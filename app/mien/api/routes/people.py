"""People and their faces."""

from typing import Annotated

from fastapi import Query, Request, Response
from multipart import parse_options_header

from mien.api.auth import create_router
from mien.api.dependencies import CurrentKey, ServicesDependency
from mien.api.routes.parameters import JPEG_RESPONSE, Cursor, Limit
from mien.schemas import Face, NewPerson, Page, Person, PersonChange
from mien.schemas.fields import CollectionName, IntegerId, PersonId, Text
from mien.schemas.people import MERGE_PATCH, FittedModel

router = create_router("enrol", "/v1/collections/{collection}", "people")

_MERGE_PATCH_BODY = {
    "requestBody": {"content": {MERGE_PATCH: {"schema": {"$ref": "#/components/schemas/PersonChange"}}}}
}


@router.get("/people")
def list_people(
    services: ServicesDependency,
    collection: CollectionName,
    q: Annotated[Text, Query(description="Only ids that contain this, ignoring case.")] = "",
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[Person]:
    return services.people.list_people(collection, cursor, limit, q)


@router.post("/people", status_code=201)
def add_person(services: ServicesDependency, key: CurrentKey, collection: CollectionName, body: NewPerson) -> Person:
    """Add a person who has no face yet. Enrollment does not require this."""
    return services.people.add_person(key, collection, body)


@router.get("/people/{person}")
def get_person(services: ServicesDependency, collection: CollectionName, person: PersonId) -> Person:
    return services.people.get_person(collection, person)


@router.patch("/people/{person}", openapi_extra=_MERGE_PATCH_BODY)
def change_person(
    request: Request,
    services: ServicesDependency,
    key: CurrentKey,
    collection: CollectionName,
    person: PersonId,
    body: PersonChange,
) -> Person:
    """Rename a person, merge them into another, or replace or patch their metadata."""
    is_merge_patch = parse_options_header(request.headers.get("content-type", ""))[0] == MERGE_PATCH
    return services.people.update_person(key, collection, person, body, is_merge_patch=is_merge_patch)


@router.delete("/people/{person}", status_code=204)
def erase_person(
    services: ServicesDependency,
    key: CurrentKey,
    collection: CollectionName,
    person: PersonId,
    version: Annotated[Text | None, Query(description="Refuse unless the person has this `version`.")] = None,
) -> None:
    """Once this returns, no replica can match the person."""
    services.people.erase_person(key, collection, person, version)


@router.get("/people/{person}/models")
def list_fitted_models(
    services: ServicesDependency,
    collection: CollectionName,
    person: PersonId,
    face_id: Annotated[IntegerId | None, Query(description="Only for this face of theirs.")] = None,
) -> Page[FittedModel]:
    """The retained models that were fitted on the person, and that erasing them would withdraw."""
    return Page(items=services.people.list_fitted_models(collection, person, face_id), next_cursor=None)


@router.get("/faces")
def list_faces(
    services: ServicesDependency,
    collection: CollectionName,
    person: PersonId | None = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[Face]:
    return services.people.list_faces(collection, cursor, limit, person)


@router.get("/faces/{face_id}")
def get_face(services: ServicesDependency, collection: CollectionName, face_id: IntegerId) -> Face:
    return services.people.get_face(collection, face_id)


@router.get("/faces/{face_id}/image", response_class=Response, responses=JPEG_RESPONSE)
def get_crop(services: ServicesDependency, collection: CollectionName, face_id: IntegerId) -> Response:
    """The aligned crop, which is the only part of the photo that is stored."""
    return Response(services.people.get_crop(collection, face_id), media_type="image/jpeg")


@router.delete("/faces/{face_id}", status_code=204)
def erase_face(services: ServicesDependency, key: CurrentKey, collection: CollectionName, face_id: IntegerId) -> None:
    services.people.erase_face(key, collection, face_id)
