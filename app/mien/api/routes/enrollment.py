"""Enrolling faces, singly and in batches."""

import re
from typing import Annotated, Any

from fastapi import Request, Response
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from mien.api.auth import create_router
from mien.api.dependencies import build_request_context, get_services
from mien.api.forms import describe_form, parse_json_text, read_form
from mien.api.problems import build_problem, classify_error, describe_problem_responses
from mien.api.routes.parameters import CROPPED_FIELD, LIVENESS_OPTION, PhotoForm, build_json_response
from mien.errors import InvalidRequest, MienError
from mien.schemas import PHOTO_BYTES, Box, Enrolment, Enrolments, Pick
from mien.schemas.fields import CollectionName, ExpiryTime, Metadata, PersonId
from mien.services.enrollment import EnrollmentRequest
from mien.vision import BoundingBox

router = create_router("enrol", "/v1/collections/{collection}", "photos", max_body_bytes=PHOTO_BYTES)

_MAX_BATCH_SIZE = 32
_MAX_COORDINATE = 9_999_999
_BOX_PATTERN = re.compile(",".join([r"\s*(-?[0-9]{1,7})\s*"] * 4))
_PICK_FIELD = Field(None, description="Which face to enroll if there are several. By default, that is an error.")
_FORCE_FIELD = Field(False, description="Enroll a face even if it does not match the person's other faces.")
_ENROLL_RESPONSES: dict[int | str, Any] = {
    200: {"model": Enrolment, "description": "This photo was already enrolled for this person"},
    **describe_problem_responses(409),
}


def _parse_box(value: object) -> Any:
    if not isinstance(value, str) or value.lstrip().startswith("{"):
        return parse_json_text(value)
    if not (match := _BOX_PATTERN.fullmatch(value)):
        raise ValueError("give four integers, x,y,width,height")
    return dict(zip(BoundingBox._fields, match.groups(), strict=True))


def _check_box(box: Box) -> Box:
    if min(box.width, box.height) < 1 or max(abs(value) for _, value in box) > _MAX_COORDINATE:
        raise ValueError(f"give four integers up to {_MAX_COORDINATE}, x,y,width,height, with a positive size")
    return box


class EnrollForm(PhotoForm):
    person: PersonId
    metadata: Annotated[Metadata | None, BeforeValidator(parse_json_text)] = Field(
        None, description="Keys to merge into the person's metadata."
    )
    box: Annotated[Box, BeforeValidator(_parse_box), AfterValidator(_check_box)] | None = Field(
        None, description="Which face to enroll. The text `x,y,width,height` is accepted too."
    )
    pick: Pick | None = _PICK_FIELD
    force: bool = _FORCE_FIELD
    expires_at: ExpiryTime | None = None


class BatchEntry(BaseModel, extra="forbid"):
    person: PersonId
    metadata: Metadata = Field(default_factory=dict)
    expires_at: ExpiryTime | None = None


class EnrollManyForm(BaseModel):
    image: list[bytes] = Field(max_length=_MAX_BATCH_SIZE, description="The photos; 25 MB in total.")
    people: Annotated[list[BatchEntry], BeforeValidator(parse_json_text)] = Field(
        description="A `person`, and optionally `metadata` and `expires_at`, for each photo in order."
    )
    cropped: bool = CROPPED_FIELD
    liveness: bool = LIVENESS_OPTION
    pick: Pick | None = _PICK_FIELD
    force: bool = _FORCE_FIELD


@router.post(
    "/enroll",
    status_code=201,
    response_model=Enrolment,
    responses=_ENROLL_RESPONSES,
    openapi_extra=describe_form(EnrollForm),
)
async def enroll_face(request: Request, collection: CollectionName) -> Response:
    """Add a face to a person, who is created if new. The face is durable when this returns."""
    form, context = await read_form(request, EnrollForm), build_request_context(request, collection)
    selection = BoundingBox(**dict(form.box)) if form.box else form.pick
    entry = EnrollmentRequest(
        form.person,
        form.image,
        form.metadata or {},
        form.cropped,
        selection,
        form.force,
        form.liveness,
        form.expires_at,
    )
    enrollment = await get_services(request).enrollment.enroll_face(context, entry)
    return build_json_response(enrollment, 201 if enrollment.created else 200)


@router.post("/enroll-many", response_model=Enrolments, openapi_extra=describe_form(EnrollManyForm))
async def enroll_faces(request: Request, collection: CollectionName) -> Response:
    """Enroll up to 32 photos in one transaction. A rejected photo does not stop the others."""
    form, context = await read_form(request, EnrollManyForm), build_request_context(request, collection)
    if len(form.people) != len(form.image):
        raise InvalidRequest(f"people: it has {len(form.people)} entries, for {len(form.image)} photos.")
    entries = [
        EnrollmentRequest(
            entry.person, image, entry.metadata, form.cropped, form.pick, form.force, form.liveness, entry.expires_at
        )
        for entry, image in zip(form.people, form.image, strict=True)
    ]
    results = [
        build_problem(*classify_error(result), **result.extra) if isinstance(result, MienError) else result
        for result in await get_services(request).enrollment.enroll_faces(context, entries)
    ]
    return build_json_response(Enrolments(results=results))
