"""Health checks and metrics."""

import os
from collections.abc import Iterator, Sequence

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from mien.api.auth import create_router
from mien.api.dependencies import ServicesDependency
from mien.api.problems import describe_problem_responses
from mien.schemas import Health
from mien.schemas.common import Encryption
from mien.services.collections import CollectionSize
from mien.services.webhooks import Backlog

router = APIRouter(prefix="/health", tags=["health"])
admin_router = create_router("admin", "/v1/admin", "health")
metrics_router = create_router("identify", "", "health", requires_unscoped_key=True)


@router.get("/live", name="live")
async def check_liveness(services: ServicesDependency) -> Health:
    """The process responds."""
    return services.health.check_liveness()


@router.get("/ready", name="ready", responses=describe_problem_responses(503))
def check_readiness(services: ServicesDependency) -> Health:
    """The collections are loaded, and the database responds."""
    return services.health.check_readiness()


@admin_router.get("/encryption")
def get_encryption(services: ServicesDependency) -> Encryption:
    """The state of encryption at rest."""
    return services.health.get_encryption()


@metrics_router.get(
    "/metrics", name="metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}
)
def get_metrics(services: ServicesDependency) -> Response:
    """Metrics in Prometheus's text format."""
    registry, size_registry = REGISTRY, CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    size_registry.register(
        _CollectionSizeCollector(services.collections.list_sizes(), services.webhooks.list_backlogs())
    )
    return Response(generate_latest(registry) + generate_latest(size_registry), media_type=CONTENT_TYPE_LATEST)


class _CollectionSizeCollector(Collector):
    def __init__(self, sizes: Sequence[CollectionSize], backlogs: Sequence[Backlog]) -> None:
        self._sizes, self._backlogs = sizes, backlogs

    def collect(self) -> Iterator[GaugeMetricFamily]:
        people = GaugeMetricFamily("mien_gallery_people", "The number of people.", labels=["collection"])
        faces = GaugeMetricFamily("mien_gallery_faces", "The number of enrolled faces.", labels=["collection"])
        for size in self._sizes:
            people.add_metric([size.name], size.person_count)
            faces.add_metric([size.name], size.face_count)
        backlog = GaugeMetricFamily(
            "mien_event_backlog", "The number of events that await delivery.", labels=["collection", "receiver"]
        )
        for collection_name, receiver, event_count in self._backlogs:
            backlog.add_metric([collection_name, receiver], event_count)
        yield from (people, faces, backlog)
