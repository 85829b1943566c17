"""Streaming top-k selection: the k nearest people to each probe, updated one batch of templates at a time."""

from typing import NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mien.arrays import make_read_only
from mien.matching.distance import Metric, RawDistances, Templates, write_distances

type IdArray = NDArray[np.int64]
type TopArrays = tuple[IdArray, RawDistances, IdArray, IdArray]  # A TopKResult's arrays, in order.
type TopBuffers = tuple[bytes, bytes, bytes]

NO_PERSON_ID = -1
_MAX_RAW_DISTANCE = np.iinfo(np.int32).max
_MAX_DISTANCES_PER_PASS = 1 << 15  # They stay in the CPU cache between being computed and being ranked.
_BLOCK_SIZE = 128  # Distances that are skipped together if their minimum is outside the top k.


class TemplateBatch(NamedTuple):
    """Parallel arrays with one row per face. A row whose person id is NO_PERSON_ID has been removed."""

    face_ids: IdArray  # (faces,)
    person_ids: IdArray  # (faces,)
    templates: Templates  # (faces, template_size)

    def select_rows(self, rows: slice | NDArray[np.bool_] | IdArray) -> Self:
        return type(self)(self.face_ids[rows], self.person_ids[rows], self.templates[rows])


class Neighbor(NamedTuple):
    face_id: int
    person_id: int
    raw_distance: int


class TopKResult:
    """(probes, k) arrays of each probe's nearest people, each represented by their nearest face.

    Row i omits the person `excluded_person_ids[i]`, and is padded with NO_PERSON_ID. Ties are broken by face id, so
    the result does not depend on the order in which templates are added.
    """

    def __init__(self, metric: Metric, probes: Templates, k: int, excluded_person_ids: IdArray | None = None) -> None:
        self.metric = metric
        self.probes = make_read_only(probes)
        self.excluded_person_ids: IdArray = np.array(
            [NO_PERSON_ID] * len(probes) if excluded_person_ids is None else excluded_person_ids, np.int64
        )
        self.raw_distances: RawDistances = np.empty((len(probes), k), np.int32)
        self.face_ids: IdArray = np.empty((len(probes), k), np.int64)
        self.raw_distances.fill(_MAX_RAW_DISTANCE)  # `np.full` would add interpreted calls to every search.
        self.face_ids.fill(NO_PERSON_ID)
        self.person_ids: IdArray = self.face_ids.copy()
        self.top_arrays = self.excluded_person_ids, self.raw_distances, self.face_ids, self.person_ids

    def add_templates(self, batch: TemplateBatch) -> None:
        face_ids, person_ids, templates = batch
        scan_templates(int(self.metric), self.probes, make_read_only(templates), face_ids, person_ids, self.top_arrays)

    def merge(self, other: TopKResult) -> None:
        """Add the result of the same probes against other templates."""
        _merge_results(other.raw_distances, other.face_ids, other.person_ids, self.top_arrays)

    def to_buffers(self) -> TopBuffers:
        return self.raw_distances.tobytes(), self.face_ids.tobytes(), self.person_ids.tobytes()

    def merge_buffers(self, buffers: TopBuffers) -> None:
        """As `merge`, given the other result's `to_buffers`."""
        shape = self.face_ids.shape
        raw_distances: RawDistances = np.ndarray(shape, np.int32, bytearray(buffers[0]))
        face_ids, person_ids = (np.ndarray(shape, np.int64, bytearray(buffer)) for buffer in buffers[1:])
        _merge_results(raw_distances, face_ids, person_ids, self.top_arrays)

    def copy_rows(self, rows: slice, source: TopKResult) -> None:
        self.raw_distances[rows] = source.raw_distances
        self.face_ids[rows] = source.face_ids
        self.person_ids[rows] = source.person_ids

    def get_neighbors(self, probe_index: int) -> list[Neighbor]:
        """Return at most k neighbors, by ascending distance."""
        columns = (array[probe_index].tolist() for array in (self.face_ids, self.person_ids, self.raw_distances))
        neighbors = map(Neighbor, *columns, strict=True)
        return [neighbor for neighbor in neighbors if neighbor.person_id != NO_PERSON_ID]


@njit(nogil=True, cache=True)
def scan_templates(
    metric: int, probes: Templates, templates: Templates, face_ids: IdArray, person_ids: IdArray, top: TopArrays
) -> None:
    rows_per_pass = max(_BLOCK_SIZE, _MAX_DISTANCES_PER_PASS // max(1, len(probes)))
    for start in range(0, len(templates), rows_per_pass):
        end = min(start + rows_per_pass, len(templates))
        raw_distances = np.empty((len(probes), end - start), np.int32)
        write_distances(metric, probes, templates[start:end], raw_distances)
        for probe in range(len(probes)):
            _update_top_k(raw_distances[probe], face_ids[start:end], person_ids[start:end], top, probe)


@njit(cache=True)
def _merge_results(raw_distances: RawDistances, face_ids: IdArray, person_ids: IdArray, top: TopArrays) -> None:
    for probe in range(len(raw_distances)):
        _update_top_k(raw_distances[probe], face_ids[probe], person_ids[probe], top, probe)


@njit(nogil=True, cache=True)
def _update_top_k(
    raw_distances: RawDistances, face_ids: IdArray, person_ids: IdArray, top: TopArrays, probe: int
) -> None:
    """Merge the (faces,) `raw_distances` into row `probe` of `top`, in place."""
    excluded_id = top[0][probe]
    top_distances, top_face_ids, top_person_ids = top[1][probe], top[2][probe], top[3][probe]
    for start in range(0, len(raw_distances), _BLOCK_SIZE):
        block, min_distance = raw_distances[start : start + _BLOCK_SIZE], np.int32(_MAX_RAW_DISTANCE)
        for i in range(len(block)):  # This loop vectorizes, and rules out nearly every block.
            min_distance = min(min_distance, block[i])
        if min_distance <= top_distances[-1]:
            for row in range(start, start + len(block)):
                if raw_distances[row] <= top_distances[-1] and person_ids[row] not in (NO_PERSON_ID, excluded_id):
                    _insert_neighbor(
                        raw_distances[row], face_ids[row], person_ids[row], top_distances, top_face_ids, top_person_ids
                    )


@njit(nogil=True, cache=True)
def _insert_neighbor(
    distance: int, face_id: int, person_id: int, distances: RawDistances, face_ids: IdArray, person_ids: IdArray
) -> None:
    """One step of insertion sort into the (k,) arrays. It replaces this person's entry, or else the last."""
    rank = 0
    while rank < len(person_ids) - 1 and person_ids[rank] != person_id:
        rank += 1
    if (distance, face_id) >= (distances[rank], face_ids[rank]):
        return
    while rank > 0 and (distance, face_id) < (distances[rank - 1], face_ids[rank - 1]):
        distances[rank], face_ids[rank] = distances[rank - 1], face_ids[rank - 1]
        person_ids[rank] = person_ids[rank - 1]
        rank -= 1
    distances[rank], face_ids[rank], person_ids[rank] = distance, face_id, person_id
