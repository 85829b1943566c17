"""What a decision on a visit leaves behind: a metric and an event."""

from mien.matching.decision import MatchDecision
from mien.observability.metrics import count_outcome
from mien.schemas.events import EventSource
from mien.services.identification import build_face_event
from mien.store.events import FaceEvent
from mien.vision import AlignedFace


def report_decision(
    source: EventSource, face: AlignedFace, decision: MatchDecision, track_id: int | None = None
) -> FaceEvent:
    """Count the outcome, and return the event, which the caller may record."""
    count_outcome("track", "match" if decision.match else decision.reason or "stranger")
    event = build_face_event(source, face, decision.accepted_candidates, decision.match, decision.reason)
    return event._replace(track_id=track_id)
