"""Identification from a burst of photos, and from an uploaded video."""

from fastapi import Request, Response
from pydantic import BaseModel, Field

from mien.api.auth import create_router
from mien.api.dependencies import build_request_context, get_services
from mien.api.forms import describe_form, read_form
from mien.api.routes.parameters import CROPPED_FIELD, LIVENESS_OPTION, build_json_response
from mien.schemas import PHOTO_BYTES, Identification
from mien.schemas.fields import CollectionName
from mien.schemas.tracks import MAX_BURST_FRAME_COUNT, MIN_BURST_FRAME_COUNT, VIDEO_BYTES, VideoIdentification
from mien.services.identification import IdentifyOptions

burst_router = create_router("identify", "/v1/collections/{collection}", "video", max_body_bytes=PHOTO_BYTES)
upload_router = create_router("identify", "/v1/collections/{collection}", "video", max_body_bytes=VIDEO_BYTES)


class FramesForm(BaseModel):
    top_k: int = Field(5, ge=1, le=100, description="The number of candidates for each person.")
    liveness: bool = LIVENESS_OPTION


class BurstForm(FramesForm):
    image: list[bytes] = Field(
        min_length=MIN_BURST_FRAME_COUNT,
        max_length=MAX_BURST_FRAME_COUNT,
        description="The frames of one visit, up to 25 MB in all.",
    )
    max_faces: int = Field(10, ge=1, le=20, description="The number of people to identify.")
    cropped: bool = CROPPED_FIELD


class VideoForm(FramesForm):
    video: bytes = Field(description="Up to 100 MB, 5 minutes and 4096x2304 pixels.")


@burst_router.post("/identify-burst", response_model=Identification, openapi_extra=describe_form(BurstForm))
async def identify_burst(request: Request, collection: CollectionName) -> Response:
    """Identify each person in a few frames once, from all of their faces. Those in the most frames come first."""
    form, context = await read_form(request, BurstForm), build_request_context(request, collection)
    options = IdentifyOptions(form.top_k, form.max_faces, form.cropped, liveness=form.liveness)
    return build_json_response(await get_services(request).video.identify_burst(context, form.image, options))


@upload_router.post("/identify-video", response_model=VideoIdentification, openapi_extra=describe_form(VideoForm))
async def identify_video(request: Request, collection: CollectionName) -> Response:
    """Track the faces in a video, and identify each track once."""
    form, context = await read_form(request, VideoForm), build_request_context(request, collection)
    options = IdentifyOptions(form.top_k, liveness=form.liveness)
    return build_json_response(await get_services(request).video.identify_video(context, form.video, options))
