"""Retraining: fit a model on the gallery, compare it with the active one, store it, and activate it if not worse."""

from mien.engines.base import Model
from mien.engines.serialization import serialize_model
from mien.errors import ModelUnavailable
from mien.jobs.activation import activate_model
from mien.jobs.context import JobContext
from mien.jobs.retraining.prior import estimate_prior
from mien.jobs.retraining.sampling import split_gallery
from mien.jobs.retraining.validation import MAX_DISTRACTOR_COUNT, ValidationSet, compare_models
from mien.schemas import Comparison, ModelSwitch
from mien.store import collections, jobs, models
from mien.store.job_payloads import RetrainRequest
from mien.store.revisions import begin_revision

# The job's progress at the start of each step.
_FITTING_START, _COMPARING_START, _ENCODING_START = 0.05, 0.5, 0.6


def run_retraining_job(context: JobContext, request: RetrainRequest) -> None:
    # An attempt that finds the model already stored resumes with its activation.
    stored_result = context.job.result
    result = stored_result if isinstance(stored_result, ModelSwitch) else _fit_and_store_model(context, request)
    if result.activated:
        activate_model(context, result, _ENCODING_START)
    else:
        context.finish_job(result)


def decide_activation(request: RetrainRequest, comparison: Comparison | None) -> tuple[bool, str]:
    """Return whether to activate the new model, and the reason."""
    if request.invalidated_model_id is not None:
        return True, "The active model was fitted on a face that has been erased."
    if not comparison or not comparison.active:
        return True, "There was nothing to compare it with."
    if not comparison.worse:
        return True, "It did at least as well as the active model in the comparison."
    metric = "rank-1" if comparison.new.rank1 < comparison.active.rank1 else "separation"
    if request.force:
        return True, f"It did worse in {metric} than the previous model, but the change was requested."
    return False, f"It did worse in {metric}, so it is kept but not active."


def _fit_and_store_model(context: JobContext, request: RetrainRequest) -> ModelSwitch:
    engine = context.engines[request.engine]
    parameters = engine.parameter_type.model_validate(request.parameters)
    context.begin_step("sampling", 0, _FITTING_START)
    with context.database.begin_snapshot() as connection:
        collection = collections.get_by_id(connection, context.job.collection_id)
        training, validation = split = split_gallery(
            connection, collection, 0 if request.starter else engine.max_training_faces
        )
        training_crops = training.read_crops(connection, collection.id)
        validation_crops = validation.read_crops(connection, collection.id)
        fitted_count = models.count_fitted_people(
            connection, collection.id, collection.model_id, validation.person_ids.tolist()
        )

    report_progress = context.begin_step("fitting", _FITTING_START, _COMPARING_START)
    if request.starter:
        model, prior = engine.load_starter_model(), engine.starter_prior
        assert model is not None
    else:
        split.require_sufficient(engine, parameters)
        model, prior = engine.fit(training_crops, training.person_ids, parameters, report_progress), None

    context.begin_step("comparing", _COMPARING_START, _ENCODING_START)
    distractors = training_crops[:MAX_DISTRACTOR_COUNT], training.person_ids[:MAX_DISTRACTOR_COUNT]
    validation_set = ValidationSet.from_crops(validation_crops, validation.person_ids, *distractors)
    comparison = compare_models(validation_set, model, _find_model(context, collection.digest), collection.model_id)
    if comparison:
        comparison.active_fitted_people = fitted_count
    prior = prior or estimate_prior(context.engines, validation_set, engine.name, model)
    is_activated, reason = decide_activation(request, comparison)

    with begin_revision(context.database, collection.id) as revision:
        model_id = collections.allocate_model_id(revision)
        models.insert_model(
            revision.connection,
            collection.id,
            model_id,
            serialize_model(engine.name, model.to_arrays()),
            engine=engine.name,
            prior=prior.to_dict(),
            parameters={} if request.starter else request.parameters,
            fitted_face_count=len(training.face_ids),
            comparison=None if comparison is None else comparison.model_dump(),
        )
        models.record_fitted_faces(revision.connection, collection.id, model_id, training.face_ids.tolist())
        result = ModelSwitch(
            model=model_id, engine=engine.name, activated=is_activated, reason=reason, comparison=comparison
        )
        jobs.save_result(revision.connection, context.job, result)
    return result


def _find_model(context: JobContext, digest: str) -> Model | None:
    try:
        return context.model_cache.get_model(digest)
    except ModelUnavailable:
        return None  # Retraining is how a collection recovers from a missing network file.
