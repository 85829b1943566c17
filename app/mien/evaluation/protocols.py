"""Evaluation protocols: which samples a model is fitted on, and which it is scored on."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.engines.base import Engine, Model, Parameters
from mien.errors import NotEnoughData
from mien.evaluation.acquisition import AcquiredSample
from mien.imaging.crop import Crop

type Protocol = Literal["starter", "gallery", "paper", "disjoint"]
type CropsByPerson = dict[str, list[Crop]]

_HELD_OUT_STRIDE = 4

PROTOCOL_DESCRIPTIONS: dict[Protocol, str] = {
    "starter": "The pretrained model, with no fitting.",
    "gallery": "Fitted on the enrolled images of 75% of the people, as in the retraining of a collection.",
    "paper": "Fitted on the images that are scored, as in Nikisins's paper. The result is optimistically biased.",
    "disjoint": "Two-fold cross-validation over people. Each gallery is half the size, which raises accuracy.",
}


class DatasetSplit(NamedTuple):
    training: list[AcquiredSample]
    gallery: list[AcquiredSample]
    probes: list[AcquiredSample]


def resolve_protocol(engine: Engine[Any], requested: Protocol) -> Protocol:
    """Return `requested`, or the nearest protocol that `engine` supports."""
    if engine.max_training_faces == 0:
        return "starter"
    return "gallery" if requested == "starter" and engine.load_starter_model() is None else requested


def build_splits(protocol: Protocol, gallery: list[AcquiredSample], probes: list[AcquiredSample]) -> list[DatasetSplit]:
    all_samples = gallery + probes
    people = sorted({sample.image.person for sample in all_samples})
    match protocol:
        case "starter":
            return [DatasetSplit([], gallery, probes)]
        case "gallery":
            return [
                DatasetSplit(_filter_by_person(set(people) - set(people[::_HELD_OUT_STRIDE]), gallery), gallery, probes)
            ]
        case "paper":
            return [DatasetSplit(all_samples, gallery, probes)]
        case "disjoint":
            even, odd = set(people[::2]), set(people[1::2])
            return [
                DatasetSplit(
                    _filter_by_person(training_people, all_samples),
                    _filter_by_person(test_people, gallery),
                    _filter_by_person(test_people, probes),
                )
                for training_people, test_people in [(odd, even), (even, odd)]
            ]


def group_usable_crops(samples: Sequence[AcquiredSample]) -> CropsByPerson:
    crops_by_person: CropsByPerson = {}
    for sample in samples:
        if sample.crop is not None and sample.failure_code is None:
            crops_by_person.setdefault(sample.image.person, []).append(sample.crop)
    return crops_by_person


def sample_training_set(samples: Sequence[AcquiredSample], max_face_count: int) -> tuple[list[Crop], NDArray[np.int64]]:
    """Return at most `max_face_count` usable crops and their labels: two per person, in a seeded round-robin."""
    crops_by_person = group_usable_crops(samples)
    order = np.random.default_rng(0).permutation(len(crops_by_person))
    faces = [
        (index // 2, label, crop)
        for label, crops in enumerate(crops_by_person.values())
        for index, crop in enumerate(crops)
    ]
    faces = sorted(faces, key=lambda face: (face[0], order[face[1]]))[:max_face_count]
    return [crop for _, _, crop in faces], np.array([label for _, label, _ in faces], np.int64)


def build_protocol_model(engine: Engine[Any], parameters: Parameters, protocol: Protocol, split: DatasetSplit) -> Model:
    if protocol == "starter" and (starter := engine.load_starter_model()) is not None:
        return starter
    crops, person_ids = sample_training_set(split.training, engine.max_training_faces)
    try:
        engine.validate_training_set(person_ids, parameters)
        return engine.fit(crops, person_ids, parameters, lambda fraction: None)
    except NotEnoughData as error:
        raise NotEnoughData(f"Under the {protocol} protocol: {error.detail}") from None


def _filter_by_person(people: Collection[str], samples: list[AcquiredSample]) -> list[AcquiredSample]:
    return [sample for sample in samples if sample.image.person in people]
