"""Frames in, decisions out: the one implementation behind uploaded videos, the live WebSocket and camera streams.

A `FaceTrack` follows a face by position, and so may pass from one person to the next. A `Visit` belongs to one person.
After any break in a track, its visit is unconfirmed, and shows no match, until a sample shows the same person again.
Samples of someone else collect in a successor, which then replaces the visit.
"""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from mien.arrays import FloatArray
from mien.imaging.image import ImageSource, LazyImage
from mien.matching.decision import DUPLICATE_MATCH_REASON, MatchDecision, decide_matches
from mien.matching.fusion import compute_sequential_fpir
from mien.schemas.events import EventSource
from mien.schemas.tracks import Track, TrackedFrame
from mien.services.identification import IdentifyOptions, build_box, build_found_face
from mien.services.tracks.evidence import Evidence, EvidenceMatcher, FaceSample, compute_size_weight
from mien.services.tracks.reporting import report_decision
from mien.services.tracks.visit import Visit
from mien.store.events import FaceEvent
from mien.vision import FaceExtractor
from mien.vision.tracking import FaceTrack, FaceTracker

# The least time between two samples of a face that has changed, and of one that has not, by the state of its visit.
_SAMPLE_INTERVALS_SECONDS = {"pending": (0.15, 1.0), "unknown": (0.5, 2.0), "matched": (1.0, 3.0)}
_MAX_CHANGED_CORRELATION = 0.97
# How often another person may pass as the visit's: when that would pass on a match, and otherwise.
_MATCHED_FMR, _UNMATCHED_FMR = 0.001, 0.01
_UNCONFIRMED_TIMEOUT_SECONDS = 2.0  # A turned head looks like someone else, but seldom for this long.
_MIN_LIVENESS_SAMPLE_COUNT = 3  # Before a match, unless the visit ends sooner.


class FrameResult(NamedTuple):
    frame: TrackedFrame
    events: list[FaceEvent]  # The decisions that were made on this frame.


@dataclass
class _TrackedVisit:
    visit: Visit
    sampled_seconds: float
    sampled_appearance: FloatArray
    is_confirmed: bool = True
    successor: Visit | None = None

    @property
    def shown_visit(self) -> Visit | None:
        if self.is_confirmed:
            return self.visit if self.visit.is_reportable else None
        return self.successor if self.successor and self.successor.is_distinct else None


class TrackIdentifier:
    """The state of one video. Not thread-safe."""

    def __init__(
        self,
        extractor: FaceExtractor,
        matcher: EvidenceMatcher,
        options: IdentifyOptions,
        source: EventSource,
        first_track_id: int = 1,
    ) -> None:
        self._extractor, self._matcher, self._options, self._source = extractor, matcher, options, source
        self._tracker = FaceTracker(extractor)
        self._track_ids = count(first_track_id)
        self._visits: dict[FaceTrack, _TrackedVisit] = {}
        self._seconds, self._size = 0.0, (0, 0)
        self._ended_tracks: list[Track] = []
        self._events: list[FaceEvent] = []

    def set_matcher(self, matcher: EvidenceMatcher) -> None:
        """Use a newer snapshot of the collection from now on."""
        if not _is_same_setup(self._matcher, matcher):
            self._end_visits(list(self._visits), is_searchable=False)
        self._matcher = matcher

    def process_frame(self, frame: ImageSource, seconds: float) -> FrameResult:
        (image := LazyImage(frame)).load()
        self._seconds, self._size = max(seconds, self._seconds), (image.width, image.height)
        self._tracker.update_tracks(image, self._seconds)
        self._end_visits([track for track in self._visits if track not in self._tracker.tracks])
        sampled_image = LazyImage(frame, color=True) if self._matcher.uses_color else image
        for track, tracked in self._visits.items():
            # A distant face looks different in every frame, and has no match to pass on.
            is_distant = not tracked.visit.match and not tracked.visit.has_clear_sample
            tracked.is_confirmed &= track.is_visible and (track.is_continuous or is_distant)
        for track in self._tracker.tracks:
            if track.is_visible:
                self._follow_track(track, sampled_image)
        for tracked in list(self._visits.values()):
            self._revise_match(tracked.visit)
        return self._collect_result()

    def finish_tracks(self) -> FrameResult:
        """End every visit, as at the end of the video."""
        self._end_visits(list(self._visits))
        return self._collect_result()

    def _follow_track(self, track: FaceTrack, image: LazyImage) -> None:
        if (tracked := self._visits.get(track)) is None:
            visit = self._start_visit(track, self._sample_face(track, image))
            tracked = self._visits[track] = _TrackedVisit(visit, self._seconds, track.appearance)
            self._decide_visit(visit)
        elif self._is_sample_due(track, tracked):
            tracked.sampled_seconds, tracked.sampled_appearance = self._seconds, track.appearance
            self._assign_sample(track, tracked, self._sample_face(track, image))
        if current := tracked.visit if tracked.is_confirmed else tracked.successor:
            current.end_seconds, current.box = self._seconds, track.box
        if tracked.visit.is_overdue:
            self._commit_decision(tracked.visit)

    def _is_sample_due(self, track: FaceTrack, tracked: _TrackedVisit) -> bool:
        if not tracked.is_confirmed and tracked.successor is None:
            return True
        changed_interval, interval = _SAMPLE_INTERVALS_SECONDS[
            tracked.visit.state if tracked.is_confirmed else "pending"
        ]
        has_changed = float(track.appearance @ tracked.sampled_appearance) <= _MAX_CHANGED_CORRELATION
        is_urgent = has_changed or not tracked.is_confirmed or self._lacks_liveness_samples(tracked.visit)
        # A small face adds little, and so is sampled less often.
        changed_interval /= compute_size_weight(track.detection.transform.eye_distance)
        return self._seconds - tracked.sampled_seconds >= (min(changed_interval, interval) if is_urgent else interval)

    def _sample_face(self, track: FaceTrack, image: LazyImage) -> FaceSample:
        image.load()
        face = self._extractor.extract_detected_face(image, track.detection, self._matcher.quality_limits)
        return self._matcher.create_sample(image, face)

    def _start_visit(self, track: FaceTrack, sample: FaceSample) -> Visit:
        visit = Visit(Evidence(sample, self._matcher.snapshot), self._seconds, self._seconds, track.box)
        visit.count_sample(sample, self._seconds)
        return visit

    def _assign_sample(self, track: FaceTrack, tracked: _TrackedVisit, sample: FaceSample) -> None:
        visit = tracked.visit
        if self._is_same_person(visit, sample):
            tracked.is_confirmed, tracked.successor = True, None
        elif not tracked.is_confirmed or (sample.is_clear and visit.has_clear_sample):
            tracked.is_confirmed = False
            return self._assign_to_successor(track, tracked, sample)
        elif visit.match:  # A poor view of a face that has been followed without a break.
            return None
        visit.add_sample(sample, self._seconds)
        if not visit.match and (sample.template is not None or not visit.evidence.usable_count):
            self._decide_visit(visit)
        return None

    def _is_same_person(self, visit: Visit, sample: FaceSample) -> bool:
        if not visit.evidence.usable_count:
            return True
        target_fmr = _MATCHED_FMR if visit.match else _UNMATCHED_FMR
        return sample.template is not None and self._matcher.is_same_person(visit.evidence, sample, target_fmr)

    def _assign_to_successor(self, track: FaceTrack, tracked: _TrackedVisit, sample: FaceSample) -> None:
        visit, successor = tracked.visit, tracked.successor
        if successor and (not sample.is_clear or self._is_same_person(successor, sample)):
            successor.add_sample(sample, self._seconds)
        else:
            successor = tracked.successor = self._start_visit(track, sample)
            successor.search_count += visit.search_count  # It may be the same person, who has one FPIR budget.
        self._search_visit(successor)
        visit.search_count = successor.search_count
        if successor.match and successor.match == visit.match:
            tracked.is_confirmed, tracked.successor = True, None
            visit.add_sample(sample, self._seconds)
            return
        if successor.match or self._seconds - successor.start_seconds >= _UNCONFIRMED_TIMEOUT_SECONDS:
            if visit.state == "pending" and not visit.has_clear_sample:  # Too poor to say that it was someone else.
                successor.track_id, successor.start_seconds = visit.track_id, visit.start_seconds
            else:
                self._end_visit(visit)
            tracked.visit, tracked.is_confirmed, tracked.successor = successor, True, None
            self._accept_match(successor)

    def _lacks_liveness_samples(self, visit: Visit) -> bool:
        return self._matcher.liveness_check is not None and visit.evidence.usable_count < _MIN_LIVENESS_SAMPLE_COUNT

    def _decide_visit(self, visit: Visit, *, is_final: bool = False) -> None:
        self._search_visit(visit, is_final=is_final)
        self._accept_match(visit)

    def _search_visit(self, visit: Visit, *, is_final: bool = False) -> None:
        collection = self._matcher.snapshot.collection
        target_fpir = compute_sequential_fpir(collection.target_fpir, visit.search_count)
        face, probe = self._matcher.search_gallery(visit.evidence, target_fpir, self._options.top_k)
        [decision] = decide_matches([probe])
        if decision.match and self._lacks_liveness_samples(visit) and not is_final:
            decision = MatchDecision(None, None, [])
        visit.result, visit.revision = (face, probe, decision), collection.revision

    def _accept_match(self, visit: Visit) -> None:
        """Make the last search's match the decision, unless the person already has a visit."""
        if not visit.match or not visit.result:
            return
        for track, other in list(self._visits.items()):
            if other.visit is visit or other.visit.state != "matched" or other.visit.match != visit.match:
                continue
            if other.is_confirmed:
                visit.result = (*visit.result[:2], MatchDecision(None, DUPLICATE_MATCH_REASON, []))
                return
            # The person was lost, and has appeared elsewhere.
            visit.track_id, visit.state, visit.decided_seconds = (
                other.visit.track_id,
                "matched",
                other.visit.decided_seconds,
            )
            visit.start_seconds = min(visit.start_seconds, other.visit.start_seconds)
            del self._visits[track]
            return
        self._commit_decision(visit)

    def _revise_match(self, visit: Visit) -> None:
        """After a write to the collection, follow a renamed person, forget an erased one, and find a new one."""
        if visit.revision == self._matcher.snapshot.collection.revision:
            return
        if visit.state != "matched":
            self._decide_visit(visit)
            return
        assert visit.result
        face, old_probe, old_decision = visit.result
        self._search_visit(visit, is_final=True)
        if visit.match:
            return
        # The threshold has fallen with each sample since the match, so the match stands while its face is enrolled.
        matched, probe = old_decision.accepted_candidates[0], visit.result[1]._replace(threshold=old_probe.threshold)
        for candidate in probe.candidates:
            is_near = candidate.person == matched.person and candidate.distance <= probe.threshold
            if is_near or candidate.face_id == matched.face_id:
                visit.result = face, probe, MatchDecision(candidate.person, None, [candidate])
                return
        visit.state = "unknown"

    def _commit_decision(self, visit: Visit) -> None:
        assert visit.result
        face, _, decision = visit.result
        visit.state, visit.decided_seconds = "matched" if decision.match else "unknown", self._seconds
        visit.track_id = visit.track_id or next(self._track_ids)
        self._events.append(report_decision(self._source, face, decision, visit.track_id))

    def _end_visits(self, tracks: list[FaceTrack], *, is_searchable: bool = True) -> None:
        for track in tracks:
            if tracked := self._visits.pop(track, None):
                self._end_visit(tracked.visit, is_searchable=is_searchable)
                if (successor := tracked.successor) and successor.is_distinct:
                    self._end_visit(successor, is_searchable=is_searchable)

    def _end_visit(self, visit: Visit, *, is_searchable: bool = True) -> None:
        if not visit.is_reportable:
            return
        if is_searchable:
            self._revise_match(visit)
            if visit.state != "matched" and self._lacks_liveness_samples(visit):
                self._decide_visit(visit, is_final=True)
        if visit.state == "pending":
            self._commit_decision(visit)
        assert visit.result
        self._ended_tracks.append(self._build_track(visit).model_copy(update={"box": build_box(visit.result[0].box)}))

    def _collect_result(self) -> FrameResult:
        visits = [visit for track, each in self._visits.items() if track.is_visible and (visit := each.shown_visit)]
        tracks, (width, height) = [self._build_track(visit) for visit in visits], self._size
        frame = TrackedFrame(
            seconds=round(self._seconds, 3), width=width, height=height, tracks=tracks, ended_tracks=self._ended_tracks
        )
        result, self._ended_tracks, self._events = FrameResult(frame, self._events), [], []
        return result

    def _build_track(self, visit: Visit) -> Track:
        assert visit.result
        visit.track_id = visit.track_id or next(self._track_ids)
        found_face = build_found_face(*visit.result, self._options.accepted_only)
        return Track(
            **dict(found_face) | {"box": build_box(visit.box)},
            track_id=visit.track_id,
            state=visit.state,
            start_seconds=round(visit.start_seconds, 3),
            end_seconds=round(visit.end_seconds, 3),
            decided_seconds=None if visit.decided_seconds is None else round(visit.decided_seconds, 3),
        )


def _is_same_setup(matcher: EvidenceMatcher, other: EvidenceMatcher) -> bool:
    """Evidence is of no use under another model, and lacks the scores for a liveness check that has been turned on."""
    first, second = (
        (each.snapshot.collection.id, each.snapshot.model_id, each.liveness_check is None) for each in (matcher, other)
    )
    return first == second
