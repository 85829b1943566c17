"""CompreFace's detection and verification services, which store nothing."""

from fastapi import Request
from pydantic import BaseModel

from mien.api.compreface.adapter import (
    IMAGE_REQUEST_BODY,
    CurrentCollection,
    UploadedImage,
    add_trailing_slash_routes,
    create_compreface_router,
)
from mien.api.compreface.schemas import MAX_RESULT_COUNT, Edges, OptionalCount, compute_similarity
from mien.api.dependencies import CurrentKey, ServicesDependency
from mien.api.forms import describe_form, read_form
from mien.errors import NoFace
from mien.schemas import PHOTO_BYTES, PhotoComparison
from mien.services.analysis import CompareOptions

router = create_compreface_router("identify", PHOTO_BYTES, prefix="/api/v1")


class _ImagePairForm(BaseModel):
    source_image: bytes
    target_image: bytes


class LocatedFace(BaseModel):
    box: Edges


class LocatedFaces(BaseModel):
    result: list[LocatedFace]


class FaceMatch(LocatedFace):
    similarity: float


class SourceFaceMatches(BaseModel):
    source_image_face: LocatedFace
    face_matches: list[FaceMatch]


class ImageComparison(BaseModel):
    result: list[SourceFaceMatches]


@router.post("/detection/detect", openapi_extra=IMAGE_REQUEST_BODY)
async def locate_faces(
    services: ServicesDependency, key: CurrentKey, image: UploadedImage, limit: OptionalCount = None
) -> LocatedFaces:
    detections = await services.analysis.detect_faces(key, image, min(limit or MAX_RESULT_COUNT, MAX_RESULT_COUNT))
    if not detections.faces:
        raise NoFace("No face is found in the given image")
    return LocatedFaces(result=[LocatedFace(box=Edges.from_box(face.box, face.reason)) for face in detections.faces])


@router.post("/verification/verify", openapi_extra=describe_form(_ImagePairForm))
async def verify_images(
    request: Request,
    services: ServicesDependency,
    key: CurrentKey,
    collection: CurrentCollection,
    limit: OptionalCount = None,
) -> ImageComparison:
    """Compare the portrait in `source_image` with each face in `target_image`, to which liveness applies."""
    form = await read_form(request, _ImagePairForm, ignore_unknown=True)
    options = CompareOptions(collection_name=collection, max_faces=min(limit or MAX_RESULT_COUNT, MAX_RESULT_COUNT))
    comparisons = await services.analysis.compare_photos(key, form.target_image, form.source_image, options)
    source_face = LocatedFace(box=Edges.from_box(comparisons[0].reference_box, None))
    matches = sorted(map(_convert_comparison, comparisons), key=lambda match: -match.similarity)
    return ImageComparison(result=[SourceFaceMatches(source_image_face=source_face, face_matches=matches)])


def _convert_comparison(comparison: PhotoComparison) -> FaceMatch:
    similarity = 0 if comparison.reason else compute_similarity(comparison.distance, comparison.threshold)
    return FaceMatch(box=Edges.from_box(comparison.box, comparison.reason), similarity=similarity)


add_trailing_slash_routes(router)
