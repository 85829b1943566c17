"""Activating a model: backfill its missing templates in short transactions, then update the collection's pointer."""

from mien.errors import Conflict
from mien.gallery.index_factory import create_pgvector_index
from mien.gallery.template_loading import TemplateReader, encode_crops
from mien.jobs.context import JobContext
from mien.matching.calibration import NonMatedDistribution, translate_threshold
from mien.schemas import ModelSwitch
from mien.store import Connection, audit, collections, events, faces, jobs, models, templates
from mien.store.job_payloads import ActivateRequest, RetrainRequest
from mien.store.records import JobRecord, ModelRecord
from mien.store.revisions import Revision, begin_revision

_BATCH_SIZE = 128
_MAX_FINAL_BATCH_SIZE = 16  # Encoded under the collection's lock, so that enrollments cannot keep the job running.


def run_activation_job(context: JobContext, request: ActivateRequest) -> None:
    with context.database.open_reader() as connection:
        engine = _get_target_model(connection, context.job, request.model).engine
    reason = "An admin chose it."
    activate_model(
        context, ModelSwitch(model=request.model, engine=engine, activated=True, reason=reason, comparison=None)
    )


def activate_model(context: JobContext, result: ModelSwitch, start_progress: float = 0) -> None:
    """Activate `result.model`, and finish the job with `result` in the same transaction."""
    job, database = context.job, context.database
    with database.open_reader() as connection:
        digest = _get_target_model(connection, job, result.model).digest
    reader = TemplateReader(database, job.collection_id, result.model, context.model_cache.get_model(digest))
    after_id = _backfill_templates(context, reader, templates.BEFORE_FIRST_ID, start_progress)
    context.begin_step("indexing", 0.99, 1)
    if context.index_kind == "pgvector":
        create_pgvector_index(reader)  # Replicas then find it already built.
    after_id = _backfill_templates(context, reader, after_id, 0.99)
    with begin_revision(database, job.collection_id) as revision:
        connection = revision.connection
        notice = _handle_fixed_thresholds(revision, job, _get_target_model(connection, job, result.model))
        jobs.mark_succeeded(connection, job, result.model_copy(update={"reason": f"{result.reason} {notice}".strip()}))
        # Faces commit in order of id, so none can have appeared before `after_id`.
        while ids := templates.list_unencoded_face_ids(
            connection, job.collection_id, result.model, after_id, _BATCH_SIZE
        ):
            encoded = encode_crops(reader.model, faces.get_crops(connection, job.collection_id, ids))
            templates.insert_templates(connection, job.collection_id, result.model, encoded)
            after_id = ids[-1]
        collections.set_active_model(revision, result.model)
        events.record_event(connection, job.collection_id, "model.activated", model=result.model)


def _backfill_templates(context: JobContext, reader: TemplateReader, after_id: int, start_progress: float) -> int:
    """Encode the faces after `after_id` until at most _MAX_FINAL_BATCH_SIZE remain. Return the last id encoded."""
    database, collection_id, model_id = context.database, reader.collection_id, reader.model_id
    report_progress, encoded_count = context.begin_step("encoding", start_progress, 1), 0
    while True:
        with database.open_reader() as connection:
            face_ids = templates.list_unencoded_face_ids(connection, collection_id, model_id, after_id, _BATCH_SIZE)
            if len(face_ids) <= _MAX_FINAL_BATCH_SIZE:
                return after_id
            jpegs = faces.get_crops(connection, collection_id, face_ids)
        encoded = encode_crops(reader.model, jpegs)
        with begin_revision(database, collection_id) as revision:
            jobs.renew_lease(revision.connection, context.job)
            _get_target_model(revision.connection, context.job, model_id)
            templates.upsert_templates(revision.connection, collection_id, model_id, encoded)
        encoded_count, after_id = encoded_count + len(face_ids), face_ids[-1]
        report_progress(encoded_count / max(1, revision.collection.face_count))


def _get_target_model(connection: Connection, job: JobRecord, model_id: int) -> ModelRecord:
    """Return the model that `job` activates. Raise Conflict if it may no longer be activated."""
    model = models.find_model(connection, job.collection_id, model_id)
    if model is None or model.invalidated_at == models.DELETED:
        raise Conflict(f"Model {model_id} was deleted.")
    # A retrain must be able to finish however often people are erased. Its model is then replaced in turn.
    is_withdrawn = model.invalidated_at is not None and isinstance(job.request, ActivateRequest)
    if is_withdrawn and collections.get_by_id(connection, job.collection_id).model_id != model_id:
        raise Conflict(f"Model {model_id} was withdrawn, because it was fitted on a face that has been erased.")
    return model


def _handle_fixed_thresholds(revision: Revision, job: JobRecord, target: ModelRecord) -> str:
    """Translate the active model's fixed thresholds to `target` if no user asked for the change. Return a notice."""
    active = models.get_model(revision.connection, job.collection_id, revision.collection.model_id)
    fixed = {name: value for name in models.THRESHOLD_NAMES if (value := getattr(active, name)) is not None}
    if not isinstance(job.request, RetrainRequest) or job.request.invalidated_model_id is None:
        dropped_names = " and ".join(name for name in fixed if getattr(target, name) is None)
        return dropped_names and f"The fixed {dropped_names} of model {active.id} does not apply to it."
    priors = NonMatedDistribution.from_dict(active.prior), NonMatedDistribution.from_dict(target.prior)
    if translated := {name: translate_threshold(value, *priors) for name, value in fixed.items()}:
        models.set_fixed_thresholds(revision, target.id, translated)
        audit.record_action(
            revision.connection, audit.SERVICE_KEY, "translate_threshold", revision.collection, subject_id=target.id
        )
    return " ".join(f"The fixed {name} of {fixed[name]:g} is now {translated[name]:g}." for name in fixed)
