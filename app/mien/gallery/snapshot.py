"""A collection as one process holds it: a model, its index and its thresholds, at one revision."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

from mien.engines.base import Model
from mien.engines.shared_condition import select_threshold
from mien.gallery.index_factory import IndexFactory
from mien.gallery.model_cache import ModelCache
from mien.gallery.template_loading import TemplateReader
from mien.matching.calibration import Capture, NonMatedDistribution, ThresholdCalibrator
from mien.matching.distance import DISTANCE_DECIMALS
from mien.matching.index import Index
from mien.matching.top_k import Neighbor
from mien.store import Connection, collections, models
from mien.store.database import Database
from mien.store.records import CollectionRecord
from mien.store.revisions import list_changes_since
from mien.store.templates import WHOLE_COLLECTION, Partition


@dataclass(frozen=True)
class GallerySnapshot:
    collection: CollectionRecord
    model_state: CollectionRecord  # The last state in which this model was active. It lags just after an activation.
    reader: TemplateReader
    prior: NonMatedDistribution
    index: Index
    model_bytes: int  # 0 for a starter model, which collections share.
    partition: Partition  # The people in `index`.

    @classmethod
    def load(
        cls,
        database: Database,
        model_cache: ModelCache,
        create_index: IndexFactory,
        collection_id: int,
        partition: Partition = WHOLE_COLLECTION,
    ) -> Self:
        while True:
            with database.open_reader() as connection:
                collection = collections.get_by_id(connection, collection_id)
            # Both calls can be slow, and an index build would wait for an open transaction.
            model = model_cache.get_model(collection.digest)
            index = create_index(reader := TemplateReader(database, collection_id, collection.model_id, model))
            with database.begin_snapshot() as connection:
                collection = collections.get_by_id(connection, collection_id)
                if collection.model_id != reader.model_id:
                    continue
                index.load(reader.iterate_batches(connection, partition))
                record = models.get_model(connection, collection_id, collection.model_id)
                prior = NonMatedDistribution.from_dict(record.prior)
                model_bytes = (
                    sum(array.nbytes for array in model.to_arrays().values()) if record.fitted_face_count else 0
                )
                return cls(collection, collection, reader, prior, index, model_bytes, partition)

    def apply_changes(self, connection: Connection) -> Self | None:
        """Return the snapshot at the latest revision, or None if the change log has a gap, as after a restore."""
        collection = collections.get_by_id(connection, self.collection.id)
        if (changes := list_changes_since(connection, self.collection)) is None:
            return None
        removed_face_ids = [face_id for change in changes for face_id in change.removed_face_ids]
        added_face_ids = sorted({face_id for change in changes for face_id in change.added_face_ids})
        added = self.reader.read_faces(connection, added_face_ids)
        self.index.apply_changes(added.select_rows(self.partition.contains_people(added.person_ids)), removed_face_ids)
        model_state = collection if collection.model_id == self.model_id else self.model_state
        return replace(self, collection=collection, model_state=model_state)

    @property
    def size_bytes(self) -> int:
        return self.index.size_bytes + self.model_bytes

    @property
    def model(self) -> Model:
        return self.reader.model

    @property
    def model_id(self) -> int:
        return self.reader.model_id

    @cached_property
    def calibrator(self) -> ThresholdCalibrator:
        return ThresholdCalibrator(self.prior, self.model.condition_sensitivity)

    @cached_property
    def threshold(self) -> float:
        """The highest identification threshold that a probe can get."""
        return self._compute_probe_threshold([], 0)

    def select_probe_threshold(self, neighbors: Sequence[Neighbor], probe: Capture) -> float:
        """Return the threshold of a probe with these `neighbors`, of which a search must rank MIN_RANKED_COUNT."""
        if not neighbors:
            return self.threshold
        distances = [neighbor.raw_distance * self.model.distance_scale for neighbor in neighbors]
        return self._select_threshold(partial(self._compute_probe_threshold, distances), neighbors[0], probe)

    def select_verify_threshold(self, face_count: int, nearest: Neighbor, probe: Capture) -> float:
        """Return the 1:1 threshold of a probe, given the `nearest` of a person's `face_count` faces."""
        return self._select_threshold(partial(self.compute_verify_threshold, face_count), nearest, probe)

    def compute_verify_threshold(self, face_count: int, shared_condition: float = 0) -> float:
        """Return the 1:1 threshold for a person with `face_count` faces, each of which can cause a false match."""
        if self.model_state.verify_threshold is not None:
            return self.model_state.verify_threshold
        target_fmr = self.collection.target_fmr
        threshold = self.calibrator.compute_verification_threshold(target_fmr, face_count, shared_condition)
        return round(threshold, DISTANCE_DECIMALS)

    def accepts_stored_pair(self, compute_threshold: Callable[[float], float], face_id: int, other: Neighbor) -> bool:
        """Decide on two enrolled faces. `compute_threshold` takes their shared condition."""
        distance = self.scale_distance(other.raw_distance)
        if distance > compute_threshold(0):
            return False
        if distance <= compute_threshold(math.inf):
            return True
        probe = self.reader.read_capture(face_id)
        return probe is not None and distance <= self._select_threshold(compute_threshold, other, probe)

    def scale_distance(self, raw_distance: int) -> float:
        return round(raw_distance * self.model.distance_scale, DISTANCE_DECIMALS)

    def _compute_probe_threshold(self, distances: Sequence[float], shared_condition: float) -> float:
        if self.model_state.threshold is not None:
            return self.model_state.threshold
        collection = self.collection
        threshold = self.calibrator.compute_identification_threshold(
            collection.target_fpir, collection.enrolled_person_count, collection.face_count, distances, shared_condition
        )
        return round(threshold, DISTANCE_DECIMALS)

    def _select_threshold(
        self, compute_threshold: Callable[[float], float], reference: Neighbor, probe: Capture
    ) -> float:
        distance = self.scale_distance(reference.raw_distance)
        load_reference = partial(self.reader.read_capture, reference.face_id)
        return select_threshold(self.model, compute_threshold, distance, probe, load_reference)
