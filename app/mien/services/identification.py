"""Image to decision: 1:N identification and 1:1 verification."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from anyio import to_thread

from mien.errors import NoFace, NotEnoughData
from mien.gallery.registry import GalleryRegistry
from mien.gallery.snapshot import GallerySnapshot
from mien.imaging.decoding import EncodedImage
from mien.imaging.image import LazyImage
from mien.matching.decision import MatchDecision, ProbeResult, decide_matches, decide_verification
from mien.matching.distance import Templates
from mien.matching.top_k import TemplateBatch, TopKResult
from mien.observability.metrics import StageTimer, count_outcome
from mien.schemas import Box, Candidate, EventSource, FoundFace, Identification, Key, Verification
from mien.services.context import RequestContext
from mien.services.liveness import select_probe_check
from mien.services.metadata import read_public_metadata
from mien.store import events, people
from mien.store.database import Database
from mien.store.events import FaceEvent
from mien.vision import AlignedFace, Extraction, FaceExtractor
from mien.vision.decode_limiter import DecodeLimiter
from mien.vision.liveness.passive import LivenessCheck, LivenessDetector
from mien.vision.quality import select_quality_limits


class IdentifyOptions(NamedTuple):
    top_k: int = 5
    max_faces: int = 1
    cropped: bool = False
    accepted_only: bool = False  # Omit the candidates beyond the threshold, whatever the key's role.
    liveness: bool = False  # Check it even if the collection does not require that.


class IdentificationService:
    def __init__(
        self,
        database: Database,
        galleries: GalleryRegistry,
        extractor: FaceExtractor,
        decode_limiter: DecodeLimiter,
        liveness_detector: LivenessDetector,
    ) -> None:
        self._database = database
        self._galleries = galleries
        self._extractor = extractor
        self._decode_limiter = decode_limiter
        self._liveness_detector = liveness_detector

    async def identify_faces(self, context: RequestContext, image: bytes, options: IdentifyOptions) -> Identification:
        snapshot = await self._galleries.wait_for_snapshot(context.collection_name, context.on_collection_load)
        options = restrict_options(options, context.key)
        check = await select_probe_check(
            self._liveness_detector, snapshot.collection, options.liveness, cropped=options.cropped
        )
        identify = partial(self._identify_faces, snapshot, options, check)
        identification, face_events = await self._decode_limiter.process_image(context.key.id, image, identify)
        await self._record_events(snapshot, face_events)
        return identification

    def _identify_faces(
        self, snapshot: GallerySnapshot, options: IdentifyOptions, check: LivenessCheck | None, image: EncodedImage
    ) -> tuple[Identification, list[FaceEvent]]:
        (faces, face_count), templates = self._extract_templates(
            snapshot, image, options.max_faces, options.cropped, check
        )
        probes = self._galleries.search_gallery(
            snapshot, templates, faces, options.top_k, accepted_only=options.accepted_only
        )
        decisions = decide_matches(probes)
        _count_decisions(decisions)
        identification = _build_identification(snapshot, faces, face_count, probes, decisions, options.accepted_only)
        for face in identification.faces:
            face.metadata = read_public_metadata(self._database, snapshot.collection, face.match)
        if not snapshot.collection.record_searches:
            return identification, []
        return identification, [
            build_face_event("identify", face, probe.candidates, decision.match, decision.reason)
            for face, probe, decision in zip(faces, probes, decisions, strict=True)
        ]

    async def verify_faces(
        self, context: RequestContext, image: bytes, person: str, options: IdentifyOptions
    ) -> list[Verification]:
        """Compare each of the largest `options.max_faces` faces in `image` with every enrolled face of `person`."""
        snapshot = await self._galleries.wait_for_snapshot(context.collection_name, context.on_collection_load)
        check = await select_probe_check(
            self._liveness_detector, snapshot.collection, options.liveness, cropped=options.cropped
        )
        verify = partial(self._verify_faces, snapshot, person, options, check)
        results = await self._decode_limiter.process_image(context.key.id, image, verify)
        await self._record_events(snapshot, [event for _, face_events in results for event in face_events])
        for verification, _ in results:
            if context.key.role == "identify" and not verification.match:
                verification.distance = None
        return [verification for verification, _ in results]

    def _verify_faces(
        self,
        snapshot: GallerySnapshot,
        person: str,
        options: IdentifyOptions,
        check: LivenessCheck | None,
        image: EncodedImage,
    ) -> list[tuple[Verification, list[FaceEvent]]]:
        references = read_references(self._database, snapshot, person)
        (faces, _), templates = self._extract_templates(snapshot, image, options.max_faces, options.cropped, check)
        if not faces:
            count_outcome("verify", "no_face")
            raise NoFace("No face was found in the photo.")
        return [
            self._decide_verification(
                snapshot, person, face, search_references(snapshot, person, references, template[None], face)
            )
            for face, template in zip(faces, templates, strict=True)
        ]

    def _decide_verification(
        self, snapshot: GallerySnapshot, person: str, face: AlignedFace, probe: ProbeResult
    ) -> tuple[Verification, list[FaceEvent]]:
        distance, threshold = probe.candidates[0].distance, probe.threshold
        is_match = decide_verification(distance, threshold, face.rejection_reason)
        reason = None if is_match else face.rejection_reason or face.quality_warning
        count_outcome("verify", "match" if is_match else reason or "stranger")
        verification = Verification(
            person=person,
            match=is_match,
            metadata=read_public_metadata(self._database, snapshot.collection, person if is_match else None),
            distance=distance,
            threshold=threshold,
            reason=reason,
            box=build_box(face.box),
            engine=snapshot.model_state.engine,
            model=snapshot.model_id,
            liveness=face.liveness,
        )
        if not snapshot.collection.record_searches:
            return verification, []
        return verification, [build_face_event("verify", face, probe.candidates, person if is_match else None, reason)]

    async def _record_events(self, snapshot: GallerySnapshot, face_events: Sequence[FaceEvent]) -> None:
        """Not on an image thread, where a wait for the write lock would delay other searches."""
        if face_events:
            await to_thread.run_sync(events.record_face_events, self._database, snapshot.collection.id, face_events)

    def _extract_templates(
        self,
        snapshot: GallerySnapshot,
        encoded_image: EncodedImage,
        max_faces: int,
        cropped: bool,
        check: LivenessCheck | None,
    ) -> tuple[Extraction, Templates]:
        model = snapshot.model
        image = LazyImage(encoded_image, color=model.uses_color or check is not None)
        limits = select_quality_limits(has_deep_features=model.has_deep_features, is_enrollment=False)
        extraction = self._extractor.extract_and_count_faces(
            image, max_faces=max_faces, cropped=cropped, limits=limits, prefetch_encoding=model.prefetch_encoding
        )
        if check:
            extraction = extraction._replace(faces=[check.check_face(image, face) for face in extraction.faces])
        with StageTimer("encode"):
            return extraction, model.encode([face.crop for face in extraction.faces])


def read_references(database: Database, snapshot: GallerySnapshot, person: str) -> TemplateBatch:
    """Return the templates of `person`. Raises NotFound or NotEnoughData."""
    with database.open_reader() as connection:
        person_id = people.get_person_id(connection, snapshot.collection.id, person)
        references = snapshot.reader.read_person(connection, person_id)
    if not len(references.face_ids):
        raise NotEnoughData("This person has no face enrolled. Enroll one first.")
    return references


def search_references(
    snapshot: GallerySnapshot, person: str, references: TemplateBatch, templates: Templates, face: AlignedFace
) -> ProbeResult:
    """Return `person` as the only candidate for the one template of `face`, with the 1:1 threshold."""
    result = TopKResult(snapshot.model.metric, templates, k=1)
    result.add_templates(references)
    [nearest] = result.get_neighbors(0)
    candidate = Candidate(
        person=person, face_id=nearest.face_id, distance=snapshot.scale_distance(nearest.raw_distance)
    )
    threshold = snapshot.select_verify_threshold(len(references.face_ids), nearest, face.capture)
    return ProbeResult([candidate], threshold, face.rejection_reason, face.quality_warning)


def restrict_options(options: IdentifyOptions, key: Key) -> IdentifyOptions:
    """Rejected candidates would let an identify key list people, or mount a hill-climbing attack on a template."""
    return options._replace(accepted_only=True) if key.role == "identify" else options


def build_found_face(face: AlignedFace, probe: ProbeResult, decision: MatchDecision, accepted_only: bool) -> FoundFace:
    return FoundFace(
        box=build_box(face.box),
        match=decision.match,
        reason=decision.reason,
        threshold=probe.threshold,
        candidates=list(decision.accepted_candidates if accepted_only else probe.candidates),
        liveness=face.liveness,
    )


def build_box(bounds: Sequence[int]) -> Box:
    x, y, width, height = bounds
    return Box(x=x, y=y, width=width, height=height)


def build_face_event(
    source: EventSource, face: AlignedFace, candidates: Sequence[Candidate], person: str | None, reason: str | None
) -> FaceEvent:
    match = next((candidate for candidate in candidates if candidate.person == person), None)
    return FaceEvent(source, match, reason, build_box(face.box), encode_jpeg=face.crop.to_jpeg)


def _count_decisions(decisions: Sequence[MatchDecision]) -> None:
    for outcome in ["match" if each.match else each.reason or "stranger" for each in decisions] or ["no_face"]:
        count_outcome("identify", outcome)


def _build_identification(
    snapshot: GallerySnapshot,
    faces: Sequence[AlignedFace],
    face_count: int,
    probes: Sequence[ProbeResult],
    decisions: Sequence[MatchDecision],
    accepted_only: bool,
) -> Identification:
    found_faces = [build_found_face(*each, accepted_only) for each in zip(faces, probes, decisions, strict=True)]
    engine = snapshot.model_state.engine
    return Identification(
        engine=engine, model=snapshot.model_id, threshold=snapshot.threshold, faces=found_faces, face_count=face_count
    )
