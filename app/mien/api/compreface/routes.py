"""CompreFace's recognition routes. A subject is a person, and an example is a face. Unused options are ignored."""

import math
from contextlib import suppress
from typing import Annotated, NoReturn
from uuid import UUID

from fastapi import Body, Depends, Query, Response
from fastapi.concurrency import run_in_threadpool

from mien.api.compreface import schemas
from mien.api.compreface.adapter import (
    EXAMPLE_REQUEST,
    IMAGE_REQUEST_BODY,
    CurrentCollection,
    CurrentContext,
    UploadedExample,
    UploadedImage,
    add_trailing_slash_routes,
    create_compreface_router,
)
from mien.api.dependencies import CurrentKey, ServicesDependency
from mien.api.routes.parameters import JPEG_RESPONSE
from mien.errors import InvalidRequest, NoFace, NotFound
from mien.schemas import PHOTO_BYTES, FoundFace, NewPerson, PersonChange, Verification
from mien.schemas.fields import PersonId
from mien.services.enrollment import EnrollmentRequest
from mien.services.identification import IdentifyOptions

search_router = create_compreface_router("identify", PHOTO_BYTES)
enrollment_router = create_compreface_router("enrol", PHOTO_BYTES)
management_router = create_compreface_router("enrol")

_DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE = 20, 1000
_MAX_FACE_ID = 2**53
_MISSING_SUBJECT_MESSAGE = "Name a subject. To erase everyone, use `mien collections delete`."


async def _parse_face_id(image_id: UUID) -> int:
    if image_id.int > _MAX_FACE_ID:
        raise NotFound("There is no such image. Ids that CompreFace itself issued are not valid here.")
    return image_id.int


FaceId = Annotated[int, Depends(_parse_face_id)]


@search_router.post("/recognize", name="recognize", openapi_extra=IMAGE_REQUEST_BODY)
async def recognize_faces(
    services: ServicesDependency,
    context: CurrentContext,
    image: UploadedImage,
    limit: schemas.OptionalCount = None,
    prediction_count: schemas.OptionalCount = None,
) -> schemas.Recognition:
    """Only subjects within the threshold are listed, whatever the key's role. Any other face is `unknown`."""
    options = IdentifyOptions(
        top_k=min(prediction_count or 1, schemas.MAX_RESULT_COUNT),
        max_faces=min(limit or schemas.MAX_RESULT_COUNT, schemas.MAX_RESULT_COUNT),
        accepted_only=True,
    )
    identification = await services.identification.identify_faces(context, image, options)
    if not identification.faces:
        raise NoFace("No face is found in the given image")
    return schemas.Recognition(result=[_convert_face(face) for face in identification.faces])


@search_router.post("/faces/{image_id}/verify", openapi_extra=IMAGE_REQUEST_BODY)
async def verify_example(
    services: ServicesDependency,
    context: CurrentContext,
    face_id: FaceId,
    image: UploadedImage,
    limit: schemas.OptionalCount = None,
) -> schemas.FaceComparison:
    """Compare each face in the photo, largest first, with the subject of this example."""
    person = (await run_in_threadpool(services.people.get_face, context.collection_name, face_id)).person
    options = IdentifyOptions(max_faces=min(limit or schemas.MAX_RESULT_COUNT, schemas.MAX_RESULT_COUNT))
    verifications = await services.identification.verify_faces(context, image, person, options)
    return schemas.FaceComparison(result=list(map(_convert_verification, verifications)))


@enrollment_router.post("/faces", status_code=201, openapi_extra=EXAMPLE_REQUEST)
async def add_example(
    services: ServicesDependency,
    context: CurrentContext,
    upload: UploadedExample,
    subject: Annotated[schemas.OptionalSubject, Query(include_in_schema=False)] = None,
) -> schemas.Example:
    subjects = {value for value in (subject, upload.subject) if value is not None}
    if len(subjects) != 1:
        raise InvalidRequest("subject: send one value, as a query parameter or as a form field.")
    request = EnrollmentRequest(subjects.pop(), upload.file)
    return schemas.Example.from_face(await services.enrollment.enroll_face(context, request))


@management_router.get("/faces")
def list_examples(
    services: ServicesDependency,
    collection: CurrentCollection,
    subject: schemas.OptionalSubject = None,
    page: schemas.OptionalCount = None,
    size: schemas.OptionalCount = None,
) -> schemas.Examples:
    page, size, face_count, faces = page or 0, min(size or _DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE), 0, []
    with suppress(NotFound):
        face_count = services.people.count_faces(collection, subject)
        faces = services.people.list_faces(collection, None, size, subject, offset=page * size).items
    return schemas.Examples(
        faces=[schemas.Example.from_face(face) for face in faces],
        page_number=page,
        page_size=size,
        total_pages=math.ceil(face_count / size),
        total_elements=face_count,
    )


@management_router.get("/faces/{image_id}/img", response_class=Response, responses=JPEG_RESPONSE)
def download_example(services: ServicesDependency, collection: CurrentCollection, face_id: FaceId) -> Response:
    """The aligned crop, which is the only part of the photo that is stored."""
    return Response(services.people.get_crop(collection, face_id), media_type="image/jpeg")


@management_router.delete("/faces", name="delete_examples_of")
def delete_subject_examples(
    services: ServicesDependency,
    key: CurrentKey,
    collection: CurrentCollection,
    subject: schemas.OptionalSubject = None,
) -> schemas.Deleted:
    """The subject's id and metadata are erased too, as in CompreFace. Without a subject, this is refused."""
    if subject is None:
        raise InvalidRequest(_MISSING_SUBJECT_MESSAGE)
    try:
        return schemas.Deleted(deleted=services.people.erase_person(key, collection, subject))
    except NotFound:
        return schemas.Deleted(deleted=0)


@management_router.post("/faces/delete")
def delete_examples(
    services: ServicesDependency,
    key: CurrentKey,
    collection: CurrentCollection,
    image_ids: Annotated[list[UUID], Body(max_length=_MAX_PAGE_SIZE)],
) -> list[schemas.Example]:
    """Unknown ids are ignored."""
    erased = []
    for face_id in (image_id.int for image_id in image_ids if image_id.int <= _MAX_FACE_ID):
        with suppress(NotFound):
            erased.append(schemas.Example.from_face(services.people.erase_face(key, collection, face_id)))
    return erased


@management_router.delete("/faces/{image_id}")
def delete_example(
    services: ServicesDependency, key: CurrentKey, collection: CurrentCollection, face_id: FaceId
) -> schemas.Example:
    return schemas.Example.from_face(services.people.erase_face(key, collection, face_id))


@management_router.get("/subjects")
def list_subjects(services: ServicesDependency, collection: CurrentCollection) -> schemas.Subjects:
    subjects: list[str] = []
    cursor: str | None = ""
    while cursor is not None:
        page = services.people.list_people(collection, cursor, _MAX_PAGE_SIZE)
        subjects += (item.person for item in page.items)
        cursor = page.next_cursor
    return schemas.Subjects(subjects=subjects)


@management_router.post("/subjects", status_code=201)
def add_subject(
    services: ServicesDependency, key: CurrentKey, collection: CurrentCollection, body: schemas.Subject
) -> schemas.Subject:
    return schemas.Subject(subject=services.people.add_person(key, collection, NewPerson(person=body.subject)).person)


@management_router.put("/subjects/{subject}")
def rename_subject(
    services: ServicesDependency,
    key: CurrentKey,
    collection: CurrentCollection,
    subject: PersonId,
    body: schemas.Subject,
) -> schemas.Updated:
    """If the new name is in use, the two subjects are merged."""
    services.people.update_person(key, collection, subject, PersonChange(person=body.subject, merge=True))
    return schemas.Updated(updated=body.subject != subject)


@management_router.delete("/subjects/{subject}")
def delete_subject(
    services: ServicesDependency, key: CurrentKey, collection: CurrentCollection, subject: PersonId
) -> schemas.Subject:
    services.people.erase_person(key, collection, subject)
    return schemas.Subject(subject=subject)


@management_router.delete("/subjects", response_model=None, include_in_schema=False)
def reject_bulk_delete() -> NoReturn:
    """A client whose subject is empty by mistake sends this request, for which CompreFace erases everyone."""
    raise InvalidRequest(_MISSING_SUBJECT_MESSAGE)


add_trailing_slash_routes(search_router)
add_trailing_slash_routes(enrollment_router)
add_trailing_slash_routes(management_router)


def _convert_face(face: FoundFace) -> schemas.RecognisedFace:
    subjects = [
        schemas.Prediction(
            subject=candidate.person, similarity=schemas.compute_similarity(candidate.distance, face.threshold)
        )
        for candidate in face.candidates
    ]
    if face.match is None:
        subjects = [schemas.Prediction(subject=schemas.UNKNOWN_SUBJECT, similarity=0)]
    return schemas.RecognisedFace(box=schemas.Edges.from_box(face.box, face.reason), subjects=subjects)


def _convert_verification(verification: Verification) -> schemas.ComparedFace:
    distance = verification.distance  # None if the key may not see it.
    is_scored = distance is not None and not verification.reason
    return schemas.ComparedFace(
        box=schemas.Edges.from_box(verification.box, verification.reason),
        subject=None if distance is None else verification.person,
        similarity=schemas.compute_similarity(distance or 0, verification.threshold) if is_scored else 0,
    )
