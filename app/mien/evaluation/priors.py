"""The non-mated prior that the service would store with a protocol's model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mien.engines.base import Engine, Model
from mien.evaluation.protocols import CropsByPerson, DatasetSplit, Protocol, group_usable_crops
from mien.imaging.crop import Crop
from mien.jobs.retraining.prior import estimate_prior
from mien.jobs.retraining.validation import (
    MAX_DISTRACTOR_COUNT,
    MAX_VALIDATION_FACES_PER_PERSON,
    MAX_VALIDATION_PEOPLE,
    ValidationSet,
)
from mien.matching.calibration import NonMatedDistribution
from mien.matching.top_k import IdArray


def build_protocol_prior(
    engines: Mapping[str, Engine[Any]], engine: Engine[Any], protocol: Protocol, model: Model, split: DatasetSplit
) -> NonMatedDistribution:
    if protocol == "starter" and engine.starter_prior is not None:
        return engine.starter_prior
    gallery, training = group_usable_crops(split.gallery), group_usable_crops(split.training)
    # The `paper` protocol holds nobody out, so the training people have to stand in.
    held_out = {person: crops for person, crops in gallery.items() if person not in training} or gallery or training
    held_out = {
        person: crops[:MAX_VALIDATION_FACES_PER_PERSON]
        for person, crops in list(held_out.items())[:MAX_VALIDATION_PEOPLE]
    }
    distractors = {person: crops for person, crops in training.items() if person not in held_out}
    distractor_crops, distractor_ids = _label_crops(distractors, first_label=len(held_out))
    validation_set = ValidationSet.from_crops(
        *_label_crops(held_out, first_label=0),
        distractor_crops[:MAX_DISTRACTOR_COUNT],
        distractor_ids[:MAX_DISTRACTOR_COUNT],
    )
    return estimate_prior(engines, validation_set, engine.name, model)


def _label_crops(crops_by_person: CropsByPerson, first_label: int) -> tuple[list[Crop], IdArray]:
    labels = [label for label, crops in enumerate(crops_by_person.values(), first_label) for _ in crops]
    return [crop for crops in crops_by_person.values() for crop in crops], np.array(labels, np.int64)
