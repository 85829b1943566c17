"""Duplicate search: finding people who are probably enrolled under several ids."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache, partial

from mien.gallery.index_factory import create_flat_index
from mien.gallery.snapshot import GallerySnapshot
from mien.jobs.context import JobContext
from mien.matching.distance import DISTANCE_DECIMALS
from mien.matching.index import FlatIndex
from mien.matching.near_pairs import find_near_pairs
from mien.store.job_payloads import DuplicatesResult, FacePair
from mien.store.rejected_pairs import PersonIdPair, build_pair, list_pairs

_MAX_PAIR_COUNT = 1000


def run_duplicates_job(context: JobContext) -> None:
    """Search for every face among the faces of all other people."""
    report_progress = context.begin_step("searching", 0, 1)
    snapshot = GallerySnapshot.load(context.database, context.model_cache, create_flat_index, context.job.collection_id)
    assert isinstance(snapshot.index, FlatIndex)
    nearest_pairs: dict[PersonIdPair, FacePair] = {}
    compute_threshold = lru_cache(partial(_compute_pair_threshold, snapshot))
    max_raw_distance = math.ceil((compute_threshold(0) + 10**-DISTANCE_DECIMALS) / snapshot.model.distance_scale)
    faces = snapshot.index.copy_by_person()
    for face_id, person_id, neighbor in find_near_pairs(
        snapshot.model.metric, faces, max_raw_distance, report_progress
    ):
        if snapshot.accepts_stored_pair(compute_threshold, face_id, neighbor):
            person_ids = build_pair(person_id, neighbor.person_id)
            distance = snapshot.scale_distance(neighbor.raw_distance)
            pair = FacePair(distance, face_id, neighbor.face_id, int(person_id), int(neighbor.person_id))
            nearest_pairs[person_ids] = min(nearest_pairs.get(person_ids, pair), pair)
    with context.database.open_reader() as connection:
        rejected_ids = list_pairs(connection, context.job.collection_id) & nearest_pairs.keys()
    # These are stored to be counted, and apart from the limit, so that they displace no pair that needs review.
    rejected = [nearest_pairs.pop(person_ids) for person_ids in rejected_ids]
    pairs = sorted(select_pairs(nearest_pairs, _MAX_PAIR_COUNT) + rejected)
    context.finish_job(DuplicatesResult(threshold=compute_threshold(0), pairs=pairs))


def _compute_pair_threshold(snapshot: GallerySnapshot, shared_condition: float) -> float:
    """Unlike a probe's threshold, it ignores the other neighbors, because they may be further duplicates."""
    if snapshot.model_state.threshold is not None:
        return snapshot.model_state.threshold
    target_fpir, face_count = snapshot.collection.target_fpir, max(snapshot.collection.face_count, 1)
    threshold = snapshot.calibrator.compute_verification_threshold(target_fpir, face_count, shared_condition)
    return round(threshold, DISTANCE_DECIMALS)


def select_pairs(pairs: Mapping[PersonIdPair, FacePair], limit: int) -> list[FacePair]:
    """Return at most `limit` of the pairs, which are keyed by their two person ids, nearest first.

    Each connected group of people gets a pair in turn, so that a large group hides no other. Pairs that connect
    further people (Kruskal's spanning forest) precede those between people who are connected already.
    """
    parents: dict[int, int] = {}

    def find_root(person_id: int) -> int:
        while (parent := parents.setdefault(person_id, person_id)) != person_id:
            parents[person_id] = parents[parent]
            person_id = parent
        return person_id

    edges = []
    for (first_id, second_id), pair in sorted(pairs.items(), key=lambda item: item[1]):
        first_root, second_root = find_root(first_id), find_root(second_id)
        parents[first_root] = second_root
        edges.append((first_root == second_root, first_id, pair))
    pair_counts, ranked_pairs = Counter[tuple[bool, int]](), []
    for is_redundant, person_id, pair in edges:
        key = is_redundant, find_root(person_id)
        pair_counts[key] += 1
        ranked_pairs.append((is_redundant, pair_counts[key], pair))
    return sorted(pair for _, _, pair in sorted(ranked_pairs)[:limit])
