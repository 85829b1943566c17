"""Splitting a gallery into bounded training and validation samples. The same gallery gives the same split."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from mien.engines.base import Engine, Parameters
from mien.errors import NotEnoughData
from mien.gallery.template_loading import decode_crop
from mien.imaging.crop import Crop
from mien.jobs.retraining.validation import MAX_VALIDATION_FACES_PER_PERSON, MAX_VALIDATION_PEOPLE
from mien.matching.top_k import IdArray
from mien.store import Connection, faces, people
from mien.store.records import CollectionRecord, FaceReference

_MIN_PERSON_COUNT = 4
_PEOPLE_PER_VALIDATION_PERSON = 4
_MAX_TRAINING_FACES_PER_PERSON = 12


@dataclass(frozen=True)
class FaceSample:
    face_ids: IdArray
    person_ids: IdArray

    @classmethod
    def from_people(
        cls, connection: Connection, collection_id: int, person_ids: list[int], max_per_person: int, max_total: int
    ) -> Self:
        """Take up to `max_per_person` faces of each of `person_ids` in order, until there are `max_total`."""
        ranks = {person_id: rank for rank, person_id in enumerate(person_ids)}
        records = faces.list_first_faces(connection, collection_id, person_ids, max_per_person)
        records.sort(key=lambda record: (ranks[record.person_id], record.face_id))
        ids = np.array(records[:max_total], np.int64).reshape(-1, 2)
        return cls(ids[:, 0], ids[:, 1])

    def read_crops(self, connection: Connection, collection_id: int) -> list[Crop]:
        jpegs = faces.get_crops(connection, collection_id, face_ids := self.face_ids.tolist())
        return [decode_crop(face_id, jpegs[face_id]) for face_id in face_ids]


class GallerySplit(NamedTuple):
    training: FaceSample
    validation: FaceSample  # Compares the new model with the active one.

    def require_sufficient(self, engine: Engine[Any], parameters: Parameters) -> None:
        """Raise NotEnoughData unless `engine` can be fitted on this split."""
        person_count = len(np.unique(self.training.person_ids)) + len(np.unique(self.validation.person_ids))
        if person_count < _MIN_PERSON_COUNT:
            raise NotEnoughData(
                f"Retraining needs at least {_MIN_PERSON_COUNT} people with a face, not {person_count}."
            )
        try:
            engine.validate_training_set(self.training.person_ids, parameters)
        except NotEnoughData as error:
            raise NotEnoughData(f"{error.detail} A quarter of the {person_count} people are held out.") from None


def split_gallery(connection: Connection, collection: CollectionRecord, max_training_faces: int) -> GallerySplit:
    """Hold out a quarter of the people for validation, and sample the training faces from the rest."""
    limit = max_training_faces + _PEOPLE_PER_VALIDATION_PERSON * MAX_VALIDATION_PEOPLE
    sampled = people.sample_enrolled_people(connection, collection.id, limit)
    # People whom the active model was not fitted on either make the comparison fair.
    unfitted = people.sample_unfitted_people(connection, collection.id, collection.model_id, MAX_VALIDATION_PEOPLE)
    distinct_ids = _select_distinct_people(connection, collection.id, [*unfitted, *sampled])
    sampled_ids = [person_id for _, person_id in sampled if person_id in distinct_ids]
    unfitted_ids = [person_id for _, person_id in unfitted if person_id in distinct_ids]

    # A model that fits nothing can be validated on everyone.
    divisor = _PEOPLE_PER_VALIDATION_PERSON if max_training_faces else 1
    validation_count = min(MAX_VALIDATION_PEOPLE, math.ceil(len(sampled_ids) / divisor))
    validation_ids = list(dict.fromkeys(unfitted_ids + sampled_ids[::-1]))[:validation_count]
    held_out_ids = set(validation_ids)
    training_ids = [person_id for person_id in sampled_ids if person_id not in held_out_ids][:max_training_faces]
    max_validation_faces = MAX_VALIDATION_PEOPLE * MAX_VALIDATION_FACES_PER_PERSON
    return GallerySplit(
        FaceSample.from_people(
            connection, collection.id, training_ids, _MAX_TRAINING_FACES_PER_PERSON, max_training_faces
        ),
        FaceSample.from_people(
            connection, collection.id, validation_ids, MAX_VALIDATION_FACES_PER_PERSON, max_validation_faces
        ),
    )


def _select_distinct_people(
    connection: Connection, collection_id: int, first_faces: Sequence[FaceReference]
) -> set[int]:
    """Return one person for each uploaded image, so that a placeholder photo is not fitted as many people."""
    records = faces.list_by_ids(connection, collection_id, [face.face_id for face in first_faces])
    return set({(face.digest, *face.box): face.person_id for face in sorted(records, reverse=True)}.values())
