"""The request and response models of the HTTP API, which the client also returns. Every name here is public.

Aliases are plain assignments: pydantic would publish a `type` statement as a named OpenAPI schema.
"""

from mien.schemas.analysis import DetectedFace, Detections, PhotoComparison
from mien.schemas.audit import AuditEntry
from mien.schemas.challenges import Challenge, ChallengeResult, NewChallenge
from mien.schemas.collections import (
    MAX_DISTANCE,
    Calibration,
    Collection,
    CollectionChange,
    CollectionOptions,
    Distance,
    NewCollection,
    Rate,
)
from mien.schemas.common import Box, Health, Item, Page, Problem, Request
from mien.schemas.enrollment import PHOTO_BYTES, Enrolment, Enrolments, Pick
from mien.schemas.events import CreatedWebhook, DeliveryStatus, Event, EventSource, EventType, NewWebhook, Webhook
from mien.schemas.fields import CollectionName, Metadata, PersonId, Text
from mien.schemas.identification import Candidate, FoundFace, Identification, Verification
from mien.schemas.jobs import DuplicatePair, Duplicates, Job
from mien.schemas.keys import IssuedKey, Key, NewKey, Role
from mien.schemas.liveness import Liveness
from mien.schemas.models import Comparison, EngineName, ModelRecord, ModelSwitch, Retraining, Score
from mien.schemas.people import Face, NewPerson, Person, PersonChange
from mien.schemas.streams import NewStream, Stream, StreamChange
from mien.schemas.tracks import Track, TrackedFrame, VideoIdentification

__all__ = [
    "MAX_DISTANCE",
    "PHOTO_BYTES",
    "AuditEntry",
    "Box",
    "Calibration",
    "Candidate",
    "Challenge",
    "ChallengeResult",
    "Collection",
    "CollectionChange",
    "CollectionName",
    "CollectionOptions",
    "Comparison",
    "CreatedWebhook",
    "DeliveryStatus",
    "DetectedFace",
    "Detections",
    "Distance",
    "DuplicatePair",
    "Duplicates",
    "EngineName",
    "Enrolment",
    "Enrolments",
    "Event",
    "EventSource",
    "EventType",
    "Face",
    "FoundFace",
    "Health",
    "Identification",
    "IssuedKey",
    "Item",
    "Job",
    "Key",
    "Liveness",
    "Metadata",
    "ModelRecord",
    "ModelSwitch",
    "NewChallenge",
    "NewCollection",
    "NewKey",
    "NewPerson",
    "NewStream",
    "NewWebhook",
    "Page",
    "Person",
    "PersonChange",
    "PersonId",
    "PhotoComparison",
    "Pick",
    "Problem",
    "Rate",
    "Request",
    "Retraining",
    "Role",
    "Score",
    "Stream",
    "StreamChange",
    "Text",
    "Track",
    "TrackedFrame",
    "Verification",
    "VideoIdentification",
    "Webhook",
]
