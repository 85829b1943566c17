"""Exhaustive search of a split's gallery with each of its probes."""

from dataclasses import dataclass, replace
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.engines.base import Model
from mien.evaluation.acquisition import AcquiredSample
from mien.evaluation.metrics import compute_rank
from mien.evaluation.protocols import DatasetSplit
from mien.matching.calibration import MIN_RANKED_COUNT
from mien.matching.distance import Templates, compute_distances

_BATCH_SIZE = 256
_NEIGHBOR_COUNT = MIN_RANKED_COUNT + 1  # Enough for a decision after the mate is excluded.


class NearestSample(NamedTuple):
    sample: AcquiredSample
    distance: float


@dataclass(frozen=True)
class SearchResult:
    probe: AcquiredSample
    is_mated: bool  # Whether the probe's person is in the gallery list, even if enrollment failed.
    is_unseen: bool  # Whether that person is absent from the training set.
    rank: int | None = None  # Of the mate, from 1.
    nearest_mated: NearestSample | None = None  # None if the probe has no face or no enrolled mate.
    nearest_non_mated: NearestSample | None = None  # The rank-1 candidate if the mate were not enrolled.
    neighbors: tuple[NearestSample, ...] = ()  # The nearest face of each of the nearest people, by ascending distance.


def search_gallery(model: Model, split: DatasetSplit) -> list[SearchResult]:
    """Return one result per probe. A probe has no rank if it has no face, or if its mate failed to enroll."""
    gallery_people = {sample.image.person for sample in split.gallery}
    training_people = {sample.image.person for sample in split.training}
    results = [
        SearchResult(probe, probe.image.person in gallery_people, probe.image.person not in training_people)
        for probe in split.probes
    ]
    if not (enrolled := [sample for sample in split.gallery if sample.failure_code is None]):
        return results
    gallery = _Gallery(model, enrolled)
    usable_indexes = [index for index, probe in enumerate(split.probes) if probe.crop is not None]
    for batch in batched(usable_indexes, _BATCH_SIZE, strict=False):
        rows = compute_distances(
            model.metric, _encode_samples(model, [split.probes[index] for index in batch]), gallery.templates
        )
        for index, raw_distances in zip(batch, rows, strict=True):
            results[index] = gallery.rank_probe(results[index], raw_distances)
    return results


class _Gallery:
    def __init__(self, model: Model, enrolled: list[AcquiredSample]) -> None:
        self.samples = sorted(enrolled, key=lambda sample: sample.image.person)
        self.templates, self.distance_scale = _encode_samples(model, self.samples), model.distance_scale
        people = [sample.image.person for sample in self.samples]
        names, self.start_indexes, self.labels = np.unique(people, return_index=True, return_inverse=True)
        self.labels_by_person = {str(name): label for label, name in enumerate(names)}

    def rank_probe(self, result: SearchResult, raw_distances: NDArray[np.int32]) -> SearchResult:
        label = self.labels_by_person.get(result.probe.image.person)
        person_distances = np.minimum.reduceat(raw_distances, self.start_indexes)
        rank = None if label is None else compute_rank(person_distances, label)
        nearest_labels = np.argsort(person_distances, kind="stable")[:_NEIGHBOR_COUNT]
        neighbors = (self._find_nearest(raw_distances, self.labels == each) for each in nearest_labels)
        is_mated = self.labels == label
        return replace(
            result,
            rank=rank,
            nearest_mated=self._find_nearest(raw_distances, is_mated),
            nearest_non_mated=self._find_nearest(raw_distances, ~is_mated),
            neighbors=tuple(neighbor for neighbor in neighbors if neighbor),
        )

    def _find_nearest(self, raw_distances: NDArray[np.int32], mask: NDArray[np.bool_]) -> NearestSample | None:
        if not mask.any():
            return None
        nearest = np.flatnonzero(mask)[raw_distances[mask].argmin()]
        return NearestSample(self.samples[nearest], float(raw_distances[nearest]) * self.distance_scale)


def _encode_samples(model: Model, samples: list[AcquiredSample]) -> Templates:
    return model.encode([sample.crop for sample in samples if sample.crop is not None])
