"""What a route handler receives."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.requests import HTTPConnection

from mien.api.limits import RequestLimiters
from mien.schemas import Key
from mien.services.analysis import AnalysisService
from mien.services.audit import AuditService
from mien.services.challenges import ChallengeService
from mien.services.collections import CollectionService
from mien.services.context import RequestContext
from mien.services.enrollment import EnrollmentService
from mien.services.events import EventService
from mien.services.health import HealthService
from mien.services.idempotency import IdempotencyService
from mien.services.identification import IdentificationService
from mien.services.jobs import JobService
from mien.services.keys import KeyService
from mien.services.models import ModelService
from mien.services.people import PeopleService
from mien.services.streams.service import StreamService
from mien.services.video import VideoService
from mien.services.webhooks import WebhookService


@dataclass(frozen=True)
class Services:
    identification: IdentificationService
    enrollment: EnrollmentService
    video: VideoService
    analysis: AnalysisService
    challenges: ChallengeService
    streams: StreamService
    people: PeopleService
    collections: CollectionService
    models: ModelService
    jobs: JobService
    events: EventService
    webhooks: WebhookService
    keys: KeyService
    audit: AuditService
    idempotency: IdempotencyService
    health: HealthService


def get_services(request: HTTPConnection) -> Services:
    return request.app.state.services


def get_limiters(request: HTTPConnection) -> RequestLimiters:
    return request.app.state.limiters


def build_request_context(request: Request, collection_name: str) -> RequestContext:
    key: Key = request.state.key

    def release_request_slot() -> None:
        """Waiting for one collection must not use up the slots that the key needs for its other collections."""
        request.state.slot.move_to(get_limiters(request).load_waiters, (key.id, collection_name))

    return RequestContext(key, collection_name, release_request_slot)


# These are coroutines because FastAPI runs a synchronous dependency in a thread.
async def _provide_services(request: Request) -> Services:
    return get_services(request)


async def _provide_key(request: Request) -> Key:
    return request.state.key


ServicesDependency = Annotated[Services, Depends(_provide_services)]
CurrentKey = Annotated[Key, Depends(_provide_key)]
