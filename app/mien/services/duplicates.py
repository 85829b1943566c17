"""Relating the stored result of a duplicate search to the people who are enrolled now."""

from mien.schemas import DuplicatePair, Duplicates
from mien.services.people import compute_version
from mien.store import Connection, faces, people, rejected_pairs
from mien.store.job_payloads import DuplicatesResult


def resolve_pairs(connection: Connection, collection_id: int, result: DuplicatesResult) -> Duplicates:
    """Return the nearest pair of faces for each two people, except those who were merged, erased or rejected."""
    face_ids = [face_id for pair in result.pairs for face_id in (pair.face_id, pair.other_face_id)]
    owner_ids = {face.id: face.person_id for face in faces.list_by_ids(connection, collection_id, face_ids)}
    # A face that exists follows merges. An erased one stands for the person who had it during the search.
    person_id_pairs = [
        (owner_ids.get(pair.face_id, pair.person_id), owner_ids.get(pair.other_face_id, pair.other_person_id))
        for pair in result.pairs
    ]
    person_ids = {person_id for pair in person_id_pairs for person_id in pair if person_id is not None}
    summaries = {summary.id: summary for summary in people.list_by_ids(connection, collection_id, person_ids)}
    pairs: dict[rejected_pairs.PersonIdPair, DuplicatePair] = {}
    for pair, (person_id, other_id) in zip(result.pairs, person_id_pairs, strict=True):
        if person_id == other_id or person_id not in summaries or other_id not in summaries:
            continue
        person, other = summaries[person_id], summaries[other_id]
        face_id, other_face_id = (
            stored_id if stored_id in owner_ids else summary.first_face_id or stored_id
            for stored_id, summary in ((pair.face_id, person), (pair.other_face_id, other))
        )
        resolved_pair = DuplicatePair(
            person=person.name,
            face_id=face_id,
            version=compute_version(person),
            other=other.name,
            other_face_id=other_face_id,
            other_version=compute_version(other),
            distance=pair.distance,
            has_erased_face=pair.face_id not in owner_ids or pair.other_face_id not in owner_ids,
        )
        pairs.setdefault(rejected_pairs.build_pair(person.id, other.id), resolved_pair)
    rejected = rejected_pairs.list_pairs(connection, collection_id) & pairs.keys()
    open_pairs = [pair for key, pair in pairs.items() if key not in rejected]
    return Duplicates(threshold=result.threshold, pairs=open_pairs, rejected_count=len(rejected))
