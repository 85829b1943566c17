"""The composition root of a server process."""

from functools import partial

from fastapi import FastAPI

from mien.api.app import build_app
from mien.api.dependencies import Services
from mien.archive.reader import ArchiveReader
from mien.engines.neural.presets import is_network_present
from mien.engines.registry import DEFAULT_ENGINE, create_engines
from mien.errors import InvalidRequest
from mien.gallery.index_factory import IndexFactory, create_flat_index, create_pgvector_index
from mien.gallery.model_cache import ModelCache
from mien.gallery.ray_index import ShardCluster
from mien.gallery.registry import GalleryRegistry
from mien.jobs.delivery.dispatcher import EventDispatcher
from mien.jobs.erasure import ErasureTask
from mien.jobs.queue import JobQueue
from mien.jobs.retention import RetentionTask
from mien.jobs.supervisor import JobSupervisor
from mien.observability.logging import configure_logging
from mien.server.lifespan import Lifespan
from mien.server.warm_up import warm_up_kernels
from mien.services.analysis import AnalysisService
from mien.services.audit import AuditService
from mien.services.challenges import ChallengeService
from mien.services.collections import CollectionService
from mien.services.enrollment import EnrollmentService
from mien.services.events import EventService
from mien.services.health import HealthService
from mien.services.idempotency import IdempotencyService
from mien.services.identification import IdentificationService
from mien.services.jobs import JobService
from mien.services.keys import KeyService, load_admin_secret
from mien.services.models import ModelService
from mien.services.people import PeopleService
from mien.services.streams.runner import StreamDependencies
from mien.services.streams.service import StreamService
from mien.services.streams.supervisor import StreamSupervisor
from mien.services.video import VideoService
from mien.services.webhooks import WebhookService
from mien.settings import Settings
from mien.store.database import Database
from mien.vision import FaceExtractor
from mien.vision.decode_limiter import DecodeLimiter
from mien.vision.liveness.passive import LivenessDetector


def create_app(settings: Settings) -> FastAPI:
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    database, engines = Database(settings), create_engines(settings)
    model_cache, job_queue = ModelCache(database, engines), JobQueue(database)
    galleries = GalleryRegistry(database, model_cache, _select_index_factory(settings), settings.gallery_memory)
    extractor, decode_limiter = FaceExtractor(settings.detector, settings.model_dir), DecodeLimiter()
    liveness_detector = LivenessDetector(settings.liveness_model, settings.model_dir, extractor.locate_square)
    video = VideoService(database, galleries, extractor, decode_limiter, liveness_detector)
    has_network = partial(is_network_present, settings.neural_model, settings.model_dir)
    analysis = AnalysisService(galleries, engines, has_network, extractor, decode_limiter, liveness_detector)
    services = Services(
        identification=IdentificationService(database, galleries, extractor, decode_limiter, liveness_detector),
        enrollment=EnrollmentService(database, galleries, model_cache, extractor, decode_limiter, liveness_detector),
        video=video,
        analysis=analysis,
        challenges=ChallengeService(database, video, analysis),
        streams=StreamService(database, galleries, video),
        people=PeopleService(database, galleries),
        collections=CollectionService(database, galleries, engines, ArchiveReader(database, engines, model_cache)),
        models=ModelService(database, galleries),
        jobs=JobService(database, galleries, engines, model_cache, job_queue),
        events=EventService(database),
        webhooks=WebhookService(database, has_broker=settings.mqtt_url is not None),
        keys=KeyService(database, load_admin_secret(settings)),
        audit=AuditService(database),
        idempotency=IdempotencyService(database),
        health=HealthService(database, galleries, extractor.detector),
    )
    lifespan = Lifespan(
        database,
        galleries,
        services,
        JobSupervisor(database, job_queue, settings),
        ErasureTask(database, job_queue, settings.refit_delay),
        RetentionTask(database),
        EventDispatcher(database, settings),
        StreamSupervisor(StreamDependencies(database, galleries, extractor, liveness_detector)),
        partial(warm_up_kernels, extractor, engines[DEFAULT_ENGINE]),
    )
    return build_app(services, settings.queue, settings.cors_origins, lifespan.run_service)


def _select_index_factory(settings: Settings) -> IndexFactory:
    if settings.index == "memory":
        return create_flat_index
    if not settings.database_url:
        raise InvalidRequest(f"MIEN_INDEX={settings.index} needs PostgreSQL: set MIEN_DATABASE_URL.")
    return create_pgvector_index if settings.index == "pgvector" else ShardCluster(settings).create_index


def create_worker_app() -> FastAPI:
    """The application factory that each worker process of `mien serve` calls."""
    configure_logging()
    return create_app(Settings())
