"""The non-mated prior of a fitted model. `mien evaluate` shares it, so that its thresholds are the service's."""

from collections.abc import Mapping
from typing import Any

from mien.engines.base import Engine, Model
from mien.engines.registry import DEFAULT_ENGINE
from mien.jobs.retraining.validation import ValidationSet
from mien.matching.calibration import NonMatedDistribution
from mien.matching.prior_transfer import transfer_prior

# A margin for another engine's non-mated tail, which the moments of a validation set underestimate.
_OTHER_ENGINE_STD_FACTOR = 1.25


def estimate_prior(
    engines: Mapping[str, Engine[Any]], validation_set: ValidationSet, engine_name: str, model: Model
) -> NonMatedDistribution:
    """Transfer the default starter's prior to `model`, through the non-mated distances of the validation set."""
    reference_engine = engines[DEFAULT_ENGINE]
    reference_model, reference_prior = reference_engine.load_starter_model(), reference_engine.starter_prior
    assert reference_model is not None and reference_prior is not None
    distances = [validation_set.compute_non_mated_distances(each) for each in (reference_model, model)]
    is_same_engine = engine_name == DEFAULT_ENGINE
    prior = transfer_prior(reference_prior, *distances, is_same_engine=is_same_engine)
    return prior if is_same_engine else prior._replace(std=prior.std * _OTHER_ENGINE_STD_FACTOR)
