"""Active liveness: issuing a challenge, checking its recording, and matching the live person."""

import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple, get_args

from anyio import to_thread

from mien.engines.shared_condition import select_threshold
from mien.gallery.snapshot import GallerySnapshot
from mien.imaging.video.decoder import decode_video
from mien.imaging.video.frame import VideoFrame
from mien.matching.calibration import compute_consistency_threshold
from mien.matching.decision import decide_matches
from mien.matching.distance import Templates, compute_distances
from mien.matching.top_k import TemplateBatch
from mien.observability.metrics import count_outcome
from mien.schemas import Challenge, ChallengeResult, Key, NewChallenge
from mien.schemas.challenges import Step
from mien.services.analysis import AnalysisService
from mien.services.context import RequestContext
from mien.services.identification import (
    IdentifyOptions,
    build_box,
    build_face_event,
    read_references,
    search_references,
)
from mien.services.metadata import read_public_metadata
from mien.services.tracks.evidence import EvidenceMatcher
from mien.services.video import VideoService
from mien.store import challenges
from mien.store.database import Database
from mien.store.events import FaceEvent
from mien.vision import AlignedFace
from mien.vision.liveness.challenge import ChallengeRecording

_LIFETIME_SECONDS = 60
_MAX_VIDEO_SECONDS = 30
_CONTINUITY_FMR = 0.01  # The rate at which another person's view passes as the probe's, under the model's prior.


class ChallengeAnswer(NamedTuple):
    recording: bytes | Sequence[bytes]  # A video, or its frames.
    person: str | None = None  # Verify this person, instead of searching the collection.
    reference: bytes | None = None  # An ID card or a portrait to compare with.
    liveness: bool = False


class _RecordingCheck(NamedTuple):
    face: AlignedFace | None  # The best frontal view.
    templates: Templates  # Of all frontal views, the best first.
    failure: str | None


@dataclass(frozen=True)
class ChallengeService:
    database: Database
    video: VideoService
    analysis: AnalysisService

    def create_challenge(self, key: Key, collection_name: str, request: NewChallenge) -> Challenge:
        steps = [secrets.choice(get_args(Step)) for _ in range(request.step_count)]
        challenge_id, expires_at = secrets.token_hex(16), time.time() + _LIFETIME_SECONDS
        with self.database.begin_write() as connection:
            challenges.insert_challenge(connection, collection_name, key.id, challenge_id, steps, expires_at)
        return Challenge(id=challenge_id, steps=steps, expires_at=datetime.fromtimestamp(expires_at, UTC))

    async def answer_challenge(
        self, context: RequestContext, challenge_id: str, answer: ChallengeAnswer
    ) -> ChallengeResult:
        """The challenge is used up once the other fields are valid, even if the recording is unreadable."""
        matcher = await self.video.create_matcher(context, IdentifyOptions(liveness=answer.liveness))
        snapshot, run_in_thread = matcher.snapshot, self.video.decode_limiter.run_in_thread
        references = compare_face = None
        if answer.person is not None:
            references = await to_thread.run_sync(read_references, self.database, snapshot, answer.person)
        if answer.reference is not None:
            compare_face = await self.analysis.load_reference(context.key, answer.reference)
        steps = await to_thread.run_sync(self._consume_challenge, snapshot.collection.id, challenge_id)
        color = matcher.uses_color or compare_face is not None
        recording = ChallengeRecording(
            self.video.extractor, matcher.quality_limits, matcher.liveness_check, color=color
        )
        await self._read_recording(context, answer.recording, recording)
        check = await run_in_thread(context.key.id, _check_recording, snapshot, recording, steps)
        result = ChallengeResult(
            is_live=check.failure is None,
            match=None,
            reason=check.failure,
            observed_steps=recording.reader.list_turns(),
            box=build_box(check.face.box) if check.face else None,
            liveness=recording.fuse_liveness(),
        )
        if check.face:
            face = replace(check.face, rejection_reason=check.failure or check.face.rejection_reason)
            match_face = partial(self._match_face, matcher, answer.person, references, result)
            await self.video.record_events(
                matcher, [await run_in_thread(context.key.id, match_face, face, check.templates[:1])]
            )
            if compare_face and result.is_live:
                result.comparison = await run_in_thread(context.key.id, compare_face, face)
        count_outcome("challenge", "match" if result.match else result.reason or "stranger")
        return result

    def _consume_challenge(self, collection_id: int, challenge_id: str) -> list[Step]:
        with self.database.begin_write() as connection:
            return challenges.consume_challenge(connection, collection_id, challenge_id)

    async def _read_recording(
        self, context: RequestContext, data: bytes | Sequence[bytes], recording: ChallengeRecording
    ) -> None:
        """One frame at a time, so that other requests can run in between."""
        limiter = self.video.decode_limiter
        if not isinstance(data, bytes):
            for image in data:
                await limiter.process_image(context.key.id, image, recording.add_frame)
            return
        async with self.video.acquire_decoder(context):
            with decode_video(data, max_seconds=_MAX_VIDEO_SECONDS) as frames:
                while await limiter.run_in_thread(context.key.id, _add_next_frame, recording, frames):
                    pass

    def _match_face(
        self,
        matcher: EvidenceMatcher,
        person: str | None,
        references: TemplateBatch | None,
        result: ChallengeResult,
        face: AlignedFace,
        templates: Templates,
    ) -> FaceEvent:
        """Set the match in `result`."""
        if person is not None and references is not None:
            probe = search_references(matcher.snapshot, person, references, templates, face)
        else:
            [probe] = self.video.galleries.search_gallery(matcher.snapshot, templates, [face], top_k=1)
        [(result.match, result.reason, _)] = decide_matches([probe])
        result.metadata = read_public_metadata(self.database, matcher.snapshot.collection, result.match)
        return build_face_event("challenge", face, probe.candidates, result.match, result.reason)


def _add_next_frame(recording: ChallengeRecording, frames: Iterator[VideoFrame]) -> bool:
    if frame := next(frames, None):
        recording.add_frame(frame)
    return frame is not None


def _check_recording(
    snapshot: GallerySnapshot, recording: ChallengeRecording, steps: Sequence[Step]
) -> _RecordingCheck:
    faces, failure = recording.list_faces(), recording.find_failure(steps)
    has_depth = failure in (None, "wrong_turns")  # A change of person also alters the turns, and is the better reason.
    templates = snapshot.model.encode([face.crop for face in (faces if has_depth else faces[:1])])
    if has_depth and _has_face_changed(snapshot, faces, templates):
        failure = "face_changed"
    return _RecordingCheck(faces[0] if faces else None, templates, failure)


def _has_face_changed(snapshot: GallerySnapshot, faces: Sequence[AlignedFace], templates: Templates) -> bool:
    """Return whether any of `faces` is another person's than the first."""
    model, compute_threshold = snapshot.model, partial(compute_consistency_threshold, snapshot.prior, _CONTINUITY_FMR)
    distances = compute_distances(model.metric, templates[:1], templates)[0] * model.distance_scale
    mismatch_count = sum(
        distance > select_threshold(model, compute_threshold, distance, face.capture, lambda: faces[0].capture)
        for face, distance in zip(faces, distances.tolist(), strict=True)
    )
    # A turned or blurred view can read as a shared condition. One is tolerated, since depth takes at least two views.
    return bool(mismatch_count > 1 or distances.max() > compute_threshold(0))
