"""1:N identification and 1:1 verification."""

from fastapi import Request, Response
from pydantic import Field

from mien.api.auth import create_router
from mien.api.dependencies import build_request_context, get_services
from mien.api.forms import describe_form, read_form
from mien.api.routes.parameters import PhotoForm, build_json_response
from mien.schemas import PHOTO_BYTES, Identification, Verification
from mien.schemas.fields import CollectionName, PersonId
from mien.services.identification import IdentifyOptions

router = create_router("identify", "/v1/collections/{collection}", "photos", max_body_bytes=PHOTO_BYTES)


class IdentifyForm(PhotoForm):
    top_k: int = Field(5, ge=1, le=100, description="The number of candidates for each face.")
    max_faces: int = Field(1, ge=1, le=100, description="The number of faces to identify, largest first.")


class VerifyForm(PhotoForm):
    person: PersonId


@router.post("/identify", response_model=Identification, openapi_extra=describe_form(IdentifyForm))
async def identify_faces(request: Request, collection: CollectionName) -> Response:
    """Identify the faces in a photo (1:N). `match` is null for someone who is not enrolled."""
    form, context = await read_form(request, IdentifyForm), build_request_context(request, collection)
    options = IdentifyOptions(form.top_k, form.max_faces, form.cropped, liveness=form.liveness)
    return build_json_response(await get_services(request).identification.identify_faces(context, form.image, options))


@router.post("/verify", response_model=Verification, openapi_extra=describe_form(VerifyForm))
async def verify_face(request: Request, collection: CollectionName) -> Response:
    """Verify that the largest face in a photo is this person (1:1)."""
    form, context = await read_form(request, VerifyForm), build_request_context(request, collection)
    service = get_services(request).identification
    options = IdentifyOptions(cropped=form.cropped, liveness=form.liveness)
    [verification] = await service.verify_faces(context, form.image, form.person, options)
    return build_json_response(verification)
