"""Describing how a collection's thresholds are set, and estimating its error rates on a sample of its people."""

from functools import partial
from typing import Literal

import numpy as np

from mien.gallery.snapshot import GallerySnapshot
from mien.matching.calibration import MIN_COHORT_GALLERY_SIZE, MIN_RANKED_COUNT
from mien.matching.top_k import Neighbor, TemplateBatch, TopKResult
from mien.schemas import Calibration
from mien.store import faces, people

_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 20, 256  # People.
_MAX_FACES_PER_PERSON = 6  # In the FNIR estimate.


def describe_calibration(snapshot: GallerySnapshot) -> Calibration:
    """The sample depends only on the gallery's content, not on its history, so replicas agree."""
    collection = snapshot.collection
    with snapshot.reader.database.begin_snapshot() as connection:
        # Fitting moves the training people away from everyone else, so their distances would bias the estimates.
        sample = people.sample_unfitted_people(connection, collection.id, snapshot.model_id, _MAX_SAMPLE_SIZE)
        face_ids = [face_id for face_id, _ in sample]
        if collection.face_count - collection.enrolled_person_count >= _MIN_SAMPLE_SIZE:
            person_ids = [person_id for _, person_id in sample]
            first_faces = faces.list_first_faces(connection, collection.id, person_ids, _MAX_FACES_PER_PERSON)
            face_ids = [face.face_id for face in first_faces]
        batch = snapshot.reader.read_faces(connection, face_ids)
    batch = batch.select_rows(np.argsort(batch.face_ids))
    members = batch.select_rows(np.unique(batch.person_ids, return_index=True)[1])
    rankings = _rank_people(snapshot, members, members)
    mated_distance = snapshot.calibrator.compute_mated_distance(collection.target_fpir)
    distinct_rankings = {
        face_id: ranking
        for face_id, ranking in rankings.items()
        if ranking and snapshot.scale_distance(ranking[0].raw_distance) > mated_distance
    }
    method, basis = _describe_basis(snapshot)
    if duplicate_count := sum(map(bool, rankings.values())) - len(distinct_rankings):
        basis += f" {duplicate_count} ids of the sample are left out as duplicates. Run the duplicates job."
    return Calibration(
        method=method,
        basis=basis,
        sample=len(rankings),
        expected_fpir=_estimate_fpir(snapshot, distinct_rankings, len(rankings)),
        expected_fnir=_estimate_fnir(snapshot, batch, members, rankings),
    )


def _describe_basis(snapshot: GallerySnapshot) -> tuple[Literal["prior", "gallery", "fixed"], str]:
    if snapshot.model_state.threshold is not None:
        return "fixed", f"Fixed by a user for model {snapshot.model_id}."
    if snapshot.collection.enrolled_person_count < MIN_COHORT_GALLERY_SIZE:
        return "prior", "Set for each face from the model's prior and the capture conditions."
    return "gallery", "Set for each face from its distances to the other people and the capture conditions."


def _rank_people(snapshot: GallerySnapshot, probes: TemplateBatch, gallery: TemplateBatch) -> dict[int, list[Neighbor]]:
    """Return the nearest other people in `gallery`, by the face id of each probe."""
    result = TopKResult(snapshot.model.metric, probes.templates, MIN_RANKED_COUNT, probes.person_ids)
    result.add_templates(gallery)
    return {face_id: result.get_neighbors(row) for row, face_id in enumerate(probes.face_ids.tolist())}


def _accepts_nearest(
    snapshot: GallerySnapshot, target_fpir: float, person_count: int, face_id: int, ranking: list[Neighbor]
) -> bool:
    """Return whether the face would match the first of `ranking`, in a gallery of `person_count` faces."""
    distances = [snapshot.scale_distance(neighbor.raw_distance) for neighbor in ranking]
    if snapshot.model_state.threshold is not None:
        return distances[0] <= snapshot.model_state.threshold
    compute = partial(snapshot.calibrator.compute_identification_threshold, target_fpir, person_count, person_count)
    return snapshot.accepts_stored_pair(partial(compute, distances), face_id, ranking[0])


def _estimate_fpir(snapshot: GallerySnapshot, rankings: dict[int, list[Neighbor]], sample_size: int) -> float | None:
    """Search each member among the others. The result is the posterior mean under a Beta prior at the target."""
    if len(rankings) < _MIN_SAMPLE_SIZE:
        return None
    target_fpir = snapshot.collection.target_fpir
    match_count = sum(_accepts_nearest(snapshot, target_fpir, sample_size - 1, *item) for item in rankings.items())
    if snapshot.model_state.threshold is None:
        fpir = (match_count + 1) / (len(rankings) + 1 / target_fpir)
    else:  # A fixed threshold has no target, and its FPIR grows with the gallery.
        fpir = 1 - (1 - match_count / len(rankings)) ** (snapshot.collection.face_count / sample_size)
    return float(f"{fpir:.2g}")


def _estimate_fnir(
    snapshot: GallerySnapshot, batch: TemplateBatch, members: TemplateBatch, rankings: dict[int, list[Neighbor]]
) -> float | None:
    """Search each member's first face among their other faces and the other members."""
    others = batch.select_rows(~np.isin(batch.face_ids, members.face_ids))
    # The sample gets the false match rate per comparison that the whole gallery needs.
    target_fpir = snapshot.collection.target_fpir * len(rankings) / max(snapshot.collection.face_count, 1)
    is_miss = []
    for row in np.flatnonzero(np.isin(members.person_ids, others.person_ids)):
        face_id, result = int(members.face_ids[row]), TopKResult(snapshot.model.metric, members.templates[[row]], 1)
        result.add_templates(others.select_rows(others.person_ids == members.person_ids[row]))
        [mate] = result.get_neighbors(0)
        ranking = sorted([mate, *rankings[face_id]], key=lambda neighbor: neighbor.raw_distance)
        is_miss.append(
            ranking[0] is not mate or not _accepts_nearest(snapshot, target_fpir, len(rankings), face_id, ranking)
        )
    return round(float(np.mean(is_miss)), 3) if len(is_miss) >= _MIN_SAMPLE_SIZE else None
