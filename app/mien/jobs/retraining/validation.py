"""Comparison of a new model with the active one, on people who were held out of the new model's training set."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mien.arrays import FloatArray
from mien.engines.base import Model
from mien.imaging.crop import Crop
from mien.learning.augmentation import generate_jittered_crops
from mien.matching.distance import compute_distances
from mien.matching.top_k import IdArray
from mien.schemas import Comparison, Score

MAX_VALIDATION_PEOPLE = 150
MAX_VALIDATION_FACES_PER_PERSON = 6
MAX_DISTRACTOR_COUNT = 600  # Training faces that are added to the validation gallery.

_SYNTHETIC_PROBES_PER_FACE = 2
_MIN_PERSON_COUNT = 3
_TIE_RATIO = 0.98  # Of the active model's separation. Anything above is a tie, which the new model wins.
_MIN_STD = 1e-6


@dataclass(frozen=True)
class ValidationSet:
    """A leave-one-out search of each held-out face. A person with only one face gets synthetic probes."""

    gallery: list[Crop]  # The held-out faces, then the distractors.
    person_ids: IdArray  # (gallery,)
    held_out_count: int
    synthetic_probes: list[Crop]
    probe_person_ids: IdArray  # Of the held-out faces, then of the synthetic probes.
    # By id(model). The entry holds the model, so that its id cannot be reused.
    _distance_cache: dict[int, tuple[Model, FloatArray]] = field(default_factory=dict)

    @classmethod
    def from_crops(
        cls,
        held_out_crops: Sequence[Crop],
        held_out_person_ids: IdArray,
        distractor_crops: Sequence[Crop],
        distractor_person_ids: IdArray,
    ) -> Self:
        rng = np.random.default_rng(0)
        single_indexes = [
            index
            for index, person_id in enumerate(held_out_person_ids)
            if np.sum(held_out_person_ids == person_id) == 1
        ]
        synthetic_probes = [
            crop
            for index in single_indexes
            for crop in generate_jittered_crops(held_out_crops[index], _SYNTHETIC_PROBES_PER_FACE, rng)
        ]
        synthetic_person_ids = np.repeat(held_out_person_ids[single_indexes], _SYNTHETIC_PROBES_PER_FACE)
        return cls(
            gallery=[*held_out_crops, *distractor_crops],
            person_ids=np.concatenate([held_out_person_ids, distractor_person_ids]),
            held_out_count=len(held_out_crops),
            synthetic_probes=synthetic_probes,
            probe_person_ids=np.concatenate([held_out_person_ids, synthetic_person_ids]),
        )

    def compute_non_mated_distances(self, model: Model) -> FloatArray:
        """Return the (held-out, gallery) distances, with NaN for mated pairs."""
        is_mated = self.person_ids[: self.held_out_count, None] == self.person_ids
        return np.where(is_mated, np.nan, self._compute_distances(model)[: self.held_out_count])

    def score_model(self, model: Model) -> tuple[Score, int]:
        """Return the score, and the number of probes that have a mate.

        Separation is the mean of (nearest non-mated - nearest mated distance), in non-mated standard deviations.
        """
        distances, is_mated = self._compute_distances(model), self.probe_person_ids[:, None] == self.person_ids
        mated = np.where(is_mated, distances, np.inf).min(axis=1)
        non_mated = np.where(is_mated, np.inf, distances).min(axis=1)
        margins = (non_mated - mated)[np.isfinite(mated)]
        non_mated_std = float(self.compute_non_mated_distances(model)[~is_mated[: self.held_out_count]].std())
        rank1, separation = float(np.mean(margins > 0)), float(margins.mean() / max(non_mated_std, _MIN_STD))
        return Score(rank1=round(rank1, 4), separation=round(separation, 3)), len(margins)

    def _compute_distances(self, model: Model) -> FloatArray:
        """Return the (probes, gallery) distances, with infinity between a face and itself."""
        if id(model) not in self._distance_cache:
            templates = model.encode([*self.gallery, *self.synthetic_probes])
            gallery = templates[: len(self.gallery)]
            probes = np.concatenate([templates[: self.held_out_count], templates[len(self.gallery) :]])
            distances = (compute_distances(model.metric, probes, gallery) * model.distance_scale).astype(np.float32)
            distances[np.diag_indices(self.held_out_count)] = np.inf
            self._distance_cache[id(model)] = model, distances
        return self._distance_cache[id(model)][1]


def compare_models(
    validation_set: ValidationSet, new_model: Model, active_model: Model | None, active_model_id: int
) -> Comparison | None:
    """Compare by rank-1, then by separation. Return None if the validation set has too few people."""
    if len(np.unique(validation_set.person_ids)) < _MIN_PERSON_COUNT:
        return None
    new_score, probe_count = validation_set.score_model(new_model)
    active_score, is_worse = None, False
    if active_model is not None:
        active_score = validation_set.score_model(active_model)[0].model_copy(update={"model": active_model_id})
        min_separation = active_score.separation - (1 - _TIE_RATIO) * abs(active_score.separation)
        is_worse = (new_score.rank1, new_score.separation) < (active_score.rank1, min_separation)
    return Comparison(
        people=len(np.unique(validation_set.probe_person_ids)),
        probes=probe_count,
        synthetic_probes=len(validation_set.synthetic_probes),
        new=new_score,
        active=active_score,
        worse=is_worse,
    )
