"""Image to stored face."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from anyio import to_thread
from numpy.typing import NDArray

from mien.engines.base import Model
from mien.engines.shared_condition import select_threshold
from mien.errors import FaceMismatch, InvalidRequest, MienError, PoorQuality, Unavailable
from mien.gallery.model_cache import ModelCache
from mien.gallery.registry import GalleryRegistry
from mien.gallery.snapshot import GallerySnapshot
from mien.gallery.template_loading import read_capture
from mien.imaging.crop import Crop
from mien.imaging.decoding import EncodedImage
from mien.imaging.image import LazyImage
from mien.matching.calibration import NonMatedDistribution
from mien.matching.decision import decide_matches
from mien.matching.distance import Templates, compute_distances
from mien.matching.mismatch import compute_mismatch_threshold
from mien.observability.metrics import StageTimer, count_outcome
from mien.schemas import Enrolment, Key, Pick
from mien.schemas.fields import to_timestamp, validate_new_person_id
from mien.services.context import RequestContext
from mien.services.identification import build_box
from mien.services.liveness import load_check
from mien.services.people import merge_metadata
from mien.store import audit, collections, events, faces, models, people, templates
from mien.store.database import Database
from mien.store.records import FaceRecord, PersonRecord
from mien.store.revisions import Revision, append_revision
from mien.vision import AlignedFace, BoundingBox, FaceExtractor
from mien.vision.decode_limiter import DecodeLimiter
from mien.vision.liveness.passive import LIVENESS_MESSAGES, LivenessCheck, LivenessDetector
from mien.vision.quality import QualityLimits, select_quality_limits

_SAME_FACE_IOU = 0.3  # Boxes in one image that overlap by more are one face, whichever detector found them.
_MAX_FACES_PER_PERSON = 1000


@dataclass(frozen=True)
class EnrollmentRequest:
    person: str
    image: bytes
    metadata: dict[str, Any] = field(default_factory=dict)
    cropped: bool = False
    selection: BoundingBox | Pick | None = None  # Which face of several.
    force: bool = False  # Enroll the face even if it does not match the person's other faces.
    liveness: bool = False  # Refuse a face that is not live. `require_liveness` does not apply to enrollment.
    expires_at: datetime | None = None  # None keeps an existing person's expiry.


@dataclass(frozen=True)
class _AcquiredFace:
    request: EnrollmentRequest
    digest: bytes  # SHA-256 of the uploaded image.
    jpeg: bytes
    aligned: AlignedFace  # Its crop is decoded from `jpeg`, so that a later retrain encodes the same pixels.


class _Encoding(NamedTuple):
    """A face's template under the active model."""

    template: NDArray[np.uint8]
    model: Model
    prior: NonMatedDistribution


class EnrollmentService:
    def __init__(
        self,
        database: Database,
        galleries: GalleryRegistry,
        model_cache: ModelCache,
        extractor: FaceExtractor,
        decode_limiter: DecodeLimiter,
        liveness_detector: LivenessDetector,
    ) -> None:
        self._database = database
        self._galleries = galleries
        self._model_cache = model_cache
        self._extractor = extractor
        self._decode_limiter = decode_limiter
        self._liveness_detector = liveness_detector

    async def enroll_face(self, context: RequestContext, request: EnrollmentRequest) -> Enrolment:
        [result] = await self.enroll_faces(context, [request])
        if isinstance(result, MienError):
            raise result
        return result

    async def enroll_faces(
        self, context: RequestContext, requests: Sequence[EnrollmentRequest]
    ) -> list[Enrolment | MienError]:
        """Enroll in order, in one transaction. Return an enrollment or an error for each request."""
        snapshot = await self._galleries.wait_for_snapshot(context.collection_name, context.on_collection_load)
        limits = select_quality_limits(has_deep_features=snapshot.model.has_deep_features, is_enrollment=True)
        checks = [
            await load_check(self._liveness_detector, snapshot.collection, cropped=each.cropped)
            if each.liveness
            else None
            for each in requests
        ]
        # One image at a time, so that searches can run in between.
        attempts = [
            await self._try_acquire_face(context.key, request, limits, check)
            for request, check in zip(requests, checks, strict=True)
        ]
        acquired = [attempt for attempt in attempts if isinstance(attempt, _AcquiredFace)]
        stored = iter(await self._enroll_acquired_faces(context, snapshot, acquired))
        results = [next(stored) if isinstance(attempt, _AcquiredFace) else attempt for attempt in attempts]
        for result in results:
            outcome = result.code if isinstance(result, MienError) else "created" if result.created else "repeated"
            count_outcome("enrol", outcome)
        return results

    async def _try_acquire_face(
        self, key: Key, request: EnrollmentRequest, limits: QualityLimits, check: LivenessCheck | None
    ) -> _AcquiredFace | MienError:
        try:
            return await self._decode_limiter.process_image(
                key.id, request.image, partial(self._acquire_face, request, limits, check)
            )
        except Unavailable:
            raise
        except MienError as error:
            return error.with_traceback(None)

    def _acquire_face(
        self,
        request: EnrollmentRequest,
        limits: QualityLimits,
        check: LivenessCheck | None,
        encoded_image: EncodedImage,
    ) -> _AcquiredFace:
        image = LazyImage(encoded_image, color=True)
        with StageTimer("decode"):
            image.load()
        with StageTimer("find"):
            face = self._extractor.extract_enrollment_face(
                image, request.selection, cropped=request.cropped, limits=limits
            )
        if check and (reason := (face := check.check_face(image, face)).rejection_reason):
            raise PoorQuality(LIVENESS_MESSAGES[reason], reason=reason)
        jpeg = face.crop.to_jpeg()
        return _AcquiredFace(
            request, hashlib.sha256(request.image).digest(), jpeg, replace(face, crop=Crop.from_jpeg(jpeg))
        )

    async def _enroll_acquired_faces(
        self, context: RequestContext, snapshot: GallerySnapshot, acquired: Sequence[_AcquiredFace]
    ) -> list[Enrolment | MienError]:
        if not acquired:
            return []
        encoded, results = await to_thread.run_sync(self._store_faces, context.key, snapshot, acquired)
        # A search after the commit also finds the faces of this batch, and of concurrent ones that committed earlier.
        with suppress(MienError):  # The faces are stored, so a failure here only omits `also_matches`.
            latest = await self._galleries.wait_for_snapshot(context.collection_name, context.on_collection_load)
            if (latest.collection.id, latest.model_id) == (snapshot.collection.id, snapshot.model_id):
                snapshot = latest
            await to_thread.run_sync(self._add_other_matches, snapshot, acquired, encoded, results)
        return results

    def _store_faces(
        self, key: Key, snapshot: GallerySnapshot, acquired: Sequence[_AcquiredFace]
    ) -> tuple[Templates, list[Enrolment | MienError]]:
        """Return the templates under the snapshot's model, and a result for each face."""
        crops, collection = [face.aligned.crop for face in acquired], snapshot.collection
        model_id, model, prior = snapshot.model_id, snapshot.model, snapshot.prior
        with StageTimer("encode"):
            encoded = snapshot_templates = model.encode(crops)
        while True:
            with StageTimer("store"), self._database.begin_write() as connection:
                collections.lock_collection(connection, collection.name)
                if (collection := collections.get_by_id(connection, collection.id)).model_id == model_id:
                    results = []
                    for face, template in zip(acquired, encoded, strict=True):
                        with append_revision(connection, collection.id) as revision:
                            results.append(_try_store_face(revision, key, face, _Encoding(template, model, prior)))
                    return snapshot_templates, results
                record = models.get_model(connection, collection.id, collection.model_id)
            # Another model has just been activated, and the active model must have a template for every face.
            model_id, model = collection.model_id, self._model_cache.get_model(collection.digest)
            encoded, prior = model.encode(crops), NonMatedDistribution.from_dict(record.prior)

    def _add_other_matches(
        self,
        snapshot: GallerySnapshot,
        acquired: Sequence[_AcquiredFace],
        encoded: Templates,
        results: Sequence[Enrolment | MienError],
    ) -> None:
        """Set `also_matches` on each enrollment in `results`."""
        # Two candidates, because the nearest is usually the person who was just enrolled.
        probes = self._galleries.search_gallery(snapshot, encoded, [face.aligned for face in acquired], top_k=2)
        for result, probe in zip(results, probes, strict=True):
            if isinstance(result, Enrolment):
                matches = decide_matches([probe])[0].accepted_candidates
                result.also_matches = next((match for match in matches if match.person != result.person), None)


def _try_store_face(revision: Revision, key: Key, face: _AcquiredFace, encoding: _Encoding) -> Enrolment | MienError:
    try:
        return _store_face(revision, key, face, encoding)
    except (InvalidRequest, FaceMismatch) as error:
        return error.with_traceback(None)


def _store_face(revision: Revision, key: Key, face: _AcquiredFace, encoding: _Encoding) -> Enrolment:
    """Raises InvalidRequest or FaceMismatch before anything is written."""
    connection, collection, request = revision.connection, revision.collection, face.request
    is_mismatch = False
    if (person := people.find_person(connection, collection.id, request.person)) is None:
        validate_new_person_id(request.person)
        person_id = people.add_person(revision, request.person, request.metadata, to_timestamp(request.expires_at))
    else:
        person_id, records = person.id, faces.list_person_faces(connection, collection.id, person.id)
        if existing := _find_same_face(records, face):
            _update_person(revision, person, request)
            return _build_enrollment(face, existing.id, existing.box, created=False)
        if len(records) >= _MAX_FACES_PER_PERSON:
            raise InvalidRequest(f"A person has at most {_MAX_FACES_PER_PERSON} faces. Delete some of theirs first.")
        if (is_mismatch := _is_mismatch(revision, person_id, face.aligned, encoding)) and not request.force:
            raise FaceMismatch(
                "The face does not match the person who is enrolled under this id. "
                "If the id and the image are correct, send force=true to the /v1 enroll route."
            )
        _update_person(revision, person, request)
    face_id = faces.add_face(revision, person_id, face.digest, face.aligned.box, face.jpeg)
    templates.insert_templates(connection, collection.id, collection.model_id, {face_id: encoding.template.tobytes()})
    audit.record_action(connection, key, "enrol", collection, person_id=person_id, subject_id=face_id)
    events.record_event(connection, collection.id, "person.enrolled", person_id=person_id, face_id=face_id)
    if is_mismatch:
        audit.record_action(connection, key, "force_enrol", collection, person_id=person_id, subject_id=face_id)
    return _build_enrollment(face, face_id, face.aligned.box, created=True)


def _update_person(revision: Revision, person: PersonRecord, request: EnrollmentRequest) -> None:
    merge_metadata(revision, person, request.metadata)
    if request.expires_at:
        people.set_expiry(revision, person.id, request.expires_at.timestamp())


def _find_same_face(records: Sequence[FaceRecord], face: _AcquiredFace) -> FaceRecord | None:
    """Return the record that has the same image as `face`, and an overlapping box."""
    same_image = (record for record in records if record.digest == face.digest)
    return next(
        (each for each in same_image if face.aligned.box.compute_iou(BoundingBox(*each.box)) > _SAME_FACE_IOU), None
    )


def _is_mismatch(revision: Revision, person_id: int, face: AlignedFace, encoding: _Encoding) -> bool:
    """Compare with the person's templates in this transaction, which include those of the batch's earlier faces."""
    (template, model, prior), connection, collection = encoding, revision.connection, revision.collection
    # Not through TemplateReader, which repairs a damaged template in a second write transaction.
    records = templates.list_by_person(connection, collection.id, collection.model_id, person_id)
    rows = {each.face_id: each.template for each in records if each.template and len(each.template) == len(template)}
    if not rows:
        return False
    references = np.frombuffer(b"".join(rows.values()), np.uint8).reshape(len(rows), model.template_size)
    raw_distances = compute_distances(model.metric, template[np.newaxis], references)[0].tolist()
    raw_distance, face_id = min(zip(raw_distances, rows, strict=True))
    distance: float = raw_distance * model.distance_scale
    compute_threshold = partial(compute_mismatch_threshold, prior, len(rows))
    load_reference = partial(read_capture, connection, collection.id, face_id)
    return distance > select_threshold(model, compute_threshold, distance, face.capture, load_reference)


def _build_enrollment(face: _AcquiredFace, face_id: int, box: Sequence[int], *, created: bool) -> Enrolment:
    person, liveness = face.request.person, face.aligned.liveness
    return Enrolment(
        person=person, face_id=face_id, box=build_box(box), created=created, also_matches=None, liveness=liveness
    )
