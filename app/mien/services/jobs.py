"""Validating and enqueuing retraining, activation and duplicate search, and reading their jobs."""

from typing import Any

from pydantic import ValidationError

from mien.engines.base import Engine, Parameters
from mien.errors import InvalidRequest, NotEnoughData, NotFound, format_validation_errors
from mien.gallery.model_cache import Engines, ModelCache, translate_model_errors
from mien.gallery.registry import GalleryRegistry
from mien.jobs.queue import JobQueue
from mien.jobs.retraining.sampling import split_gallery
from mien.schemas import Duplicates, Job, Key, Page, Retraining
from mien.services.duplicates import resolve_pairs
from mien.services.pagination import build_page, parse_integer_cursor
from mien.store import jobs, models
from mien.store.database import Database
from mien.store.job_payloads import ActivateRequest, DuplicatesRequest, DuplicatesResult, RetrainRequest
from mien.store.records import CollectionRecord, JobRecord


class JobService:
    def __init__(
        self, database: Database, galleries: GalleryRegistry, engines: Engines, model_cache: ModelCache, queue: JobQueue
    ) -> None:
        self._database = database
        self._galleries = galleries
        self._engines = engines
        self._model_cache = model_cache
        self._queue = queue

    def submit_retraining(self, key: Key, collection_name: str, retraining: Retraining) -> Job:
        collection = self._galleries.get_collection(collection_name)
        engine = self._engines[retraining.engine or collection.engine]
        parameters = _parse_parameters(engine, retraining)
        with translate_model_errors():
            uses_starter = retraining.starter or self._needs_starter(collection, engine, parameters)
            if uses_starter and engine.load_starter_model() is None:
                raise InvalidRequest(f"{engine.name} has no starter model: it is fitted on the gallery.")
        request = RetrainRequest(
            engine=engine.name,
            parameters=parameters.model_dump(mode="json"),
            force=retraining.force or retraining.starter or engine.name != collection.engine,
            starter=uses_starter,
        )
        return self._build_job(self._queue.submit_job(key, collection.id, request))

    def submit_activation(self, key: Key, collection_name: str, model_id: int) -> Job:
        collection = self._galleries.get_collection(collection_name)
        with self._database.open_reader() as connection:
            model = models.get_model(connection, collection.id, model_id)
        if model.invalidated_at is not None and model_id != collection.model_id:
            raise NotFound(
                f"Model {model_id} was deleted, or was fitted on a face that has been erased.", resource="model"
            )
        with translate_model_errors():
            self._model_cache.get_model(model.digest)
        return self._build_job(self._queue.submit_job(key, collection.id, ActivateRequest(model=model_id)))

    def submit_duplicate_search(self, key: Key, collection_name: str) -> Job:
        collection = self._galleries.get_collection(collection_name)
        return self._build_job(self._queue.submit_job(key, collection.id, DuplicatesRequest()))

    def get_job(self, key: Key, job_id: str) -> Job:
        with self._database.open_reader() as connection:
            job = jobs.get_job(connection, job_id)
        if key.collection not in (None, job.collection_name):
            raise NotFound("There is no job with that id.", resource="job")
        return self._build_job(job)

    def list_jobs(self, collection_name: str, cursor: str | None, limit: int) -> Page[Job]:
        collection = self._galleries.get_collection(collection_name)
        with self._database.open_reader() as connection:
            records = jobs.list_jobs(connection, collection.id, limit + 1, parse_integer_cursor(cursor))
        return build_page(records, limit, lambda job: job.revision, self._build_job)

    def _needs_starter(self, collection: CollectionRecord, engine: Engine[Any], parameters: Parameters) -> bool:
        """Raise NotEnoughData if there is too little to fit on, unless a change of engine can use a starter model."""
        if engine.max_training_faces == 0:
            return True
        with self._database.begin_snapshot() as connection:
            split = split_gallery(connection, collection, engine.max_training_faces)
        try:
            split.require_sufficient(engine, parameters)
        except NotEnoughData:
            if engine.name == collection.engine or engine.load_starter_model() is None:
                raise
            return True
        return False

    def _build_job(self, job: JobRecord) -> Job:
        result = job.result if job.state == "succeeded" else None
        return Job(
            id=job.id,
            collection=job.collection_name,
            kind=job.request.kind,
            state=job.state,
            step=job.step,
            progress=job.progress,
            result=self._resolve_pairs(job.collection_id, result) if isinstance(result, DuplicatesResult) else result,
            error=job.error,
            created_at=job.created_at,
        )

    def _resolve_pairs(self, collection_id: int, result: DuplicatesResult) -> Duplicates:
        with self._database.begin_snapshot() as connection:
            return resolve_pairs(connection, collection_id, result)


def _parse_parameters(engine: Engine[Any], retraining: Retraining) -> Parameters:
    try:
        return engine.parameter_type.model_validate(retraining.model_extra)
    except ValidationError as error:
        names = ", ".join(engine.parameter_type.model_fields) or "none"
        detail = f"{format_validation_errors(error.errors())} The parameters of {engine.name} are: {names}."
        raise InvalidRequest(detail) from None
