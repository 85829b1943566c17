"""The stateless routes: comparing two photos, and detecting faces."""

from fastapi import Request, Response
from pydantic import BaseModel, Field

from mien.api.auth import authorize_key, create_router
from mien.api.dependencies import get_services
from mien.api.forms import describe_form, read_form
from mien.api.routes.parameters import LIVENESS_OPTION, build_json_response
from mien.schemas import PHOTO_BYTES, Detections, Key, PhotoComparison, Rate
from mien.schemas.analysis import DEFAULT_COMPARE_FMR, StarterEngine
from mien.schemas.fields import CollectionName
from mien.services.analysis import CompareOptions
from mien.services.collections import DEFAULT_COLLECTION

router = create_router("identify", "/v1", "photos", max_body_bytes=PHOTO_BYTES)


class _AnalysisForm(BaseModel):
    image: bytes = Field(description="The camera frame. A request has at most 25 MB.")
    liveness: bool = LIVENESS_OPTION
    collection: CollectionName | None = Field(
        None, description="The collection whose liveness settings apply. By default, the API key's, or `default`."
    )

    def select_collection(self, key: Key) -> str:
        authorize_key(key, "identify", self.collection)
        return self.collection or key.collection or DEFAULT_COLLECTION


class CompareForm(_AnalysisForm):
    reference: bytes = Field(description="A portrait, or a whole ID card.")
    engine: StarterEngine | None = Field(None, description="By default, `neural` if its network is on the server.")
    target_fmr: Rate = Field(DEFAULT_COMPARE_FMR, description="The fraction of non-mated pairs that may match.")


class DetectForm(_AnalysisForm):
    max_faces: int = Field(100, ge=1, le=100, description="The number of faces to return, largest first.")


@router.post("/compare", response_model=PhotoComparison, openapi_extra=describe_form(CompareForm))
async def compare_photos(request: Request) -> Response:
    """Decide whether a selfie and a reference photo show one person (1:1). Nothing is stored."""
    form, key = await read_form(request, CompareForm), request.state.key
    options = CompareOptions(form.engine, form.target_fmr, form.liveness, form.select_collection(key))
    [comparison] = await get_services(request).analysis.compare_photos(key, form.image, form.reference, options)
    return build_json_response(comparison)


@router.post("/detect", response_model=Detections, openapi_extra=describe_form(DetectForm))
async def detect_faces(request: Request) -> Response:
    """Locate the faces in a photo, and measure their quality. Nothing is stored."""
    form, key = await read_form(request, DetectForm), request.state.key
    detections = await get_services(request).analysis.detect_faces(
        key, form.image, form.max_faces, liveness=form.liveness, collection_name=form.select_collection(key)
    )
    return build_json_response(detections)
