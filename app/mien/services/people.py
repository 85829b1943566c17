"""Reading, renaming, merging and erasing people and their faces."""

import hashlib
import json
from collections.abc import Generator
from contextlib import AbstractContextManager

from mien.archive.person_export import write_person_export
from mien.errors import Conflict, InvalidRequest, PersonChanged
from mien.gallery.registry import GalleryRegistry
from mien.schemas import Face, Key, NewPerson, Page, Person, PersonChange
from mien.schemas.fields import to_timestamp, validate_metadata, validate_new_person_id
from mien.schemas.jobs import PairRejection
from mien.schemas.people import FittedModel
from mien.services.identification import build_box
from mien.services.metadata import apply_merge_patch
from mien.services.pagination import build_page, parse_integer_cursor, parse_text_cursor
from mien.store import audit, collections, faces, models, people, rejected_pairs
from mien.store.database import Database
from mien.store.records import JsonObject, NamedFace, PersonRecord, PersonSummary
from mien.store.revisions import Revision, begin_revision

_VERSION_BYTES = 8


class PeopleService:
    """`name` is the caller's id for a person."""

    def __init__(self, database: Database, galleries: GalleryRegistry) -> None:
        self._database = database
        self._galleries = galleries

    def list_people(self, collection_name: str, cursor: str | None, limit: int, substring: str = "") -> Page[Person]:
        with self._database.open_reader() as connection:
            collection_id = collections.get_by_name(connection, collection_name).id
            summaries = people.list_summaries(
                connection, collection_id, parse_text_cursor(cursor), limit + 1, substring
            )
        return build_page(summaries, limit, lambda summary: summary.name, _build_person)

    def get_person(self, collection_name: str, name: str) -> Person:
        with self._database.begin_snapshot() as connection:
            collection_id = collections.get_by_name(connection, collection_name).id
            person_id = people.get_person_id(connection, collection_id, name)
            return _build_person(people.get_summary(connection, collection_id, person_id))

    def add_person(self, key: Key, collection_name: str, request: NewPerson) -> Person:
        """Create a person who has no face yet."""
        with self._begin_revision(collection_name) as revision:
            connection, collection = revision.connection, revision.collection
            if people.find_person_id(connection, collection.id, request.person) is not None:
                raise Conflict("Someone already has that id.")
            validate_new_person_id(request.person)
            person_id = people.add_person(revision, request.person, request.metadata, to_timestamp(request.expires_at))
            audit.record_action(connection, key, "add_person", collection, person_id=person_id)
            return _build_person(people.get_summary(connection, collection.id, person_id))

    def update_person(
        self, key: Key, collection_name: str, name: str, request: PersonChange, *, is_merge_patch: bool = False
    ) -> Person:
        with self._begin_revision(collection_name) as revision:
            connection, collection = revision.connection, revision.collection
            person_id = _get_unchanged_person_id(revision, name, request.version)
            if request.target_version is not None:
                _get_unchanged_person_id(revision, request.person or name, request.target_version)
            action: audit.Action = "change_person"
            if request.person is not None and request.person != name:
                action, person_id = _rename_or_merge(revision, person_id, request.person, may_merge=request.merge)
            if is_merge_patch and "metadata" in request.model_fields_set:
                stored = people.get_summary(connection, collection.id, person_id).metadata
                _store_merged_metadata(revision, person_id, apply_merge_patch(stored, request.metadata) or {})
            elif request.metadata is not None:
                people.set_metadata(revision, person_id, request.metadata)
            if "expires_at" in request.model_fields_set:
                people.set_expiry(revision, person_id, to_timestamp(request.expires_at))
            audit.record_action(connection, key, action, collection, person_id=person_id)
            return _build_person(people.get_summary(connection, collection.id, person_id))

    def erase_person(self, key: Key, collection_name: str, name: str, version: str | None = None) -> int:
        """Return the number of faces that were erased with the person."""
        with self._database.allow_disk_reserve(), self._begin_revision(collection_name) as revision:
            people.erase_person(revision, _get_unchanged_person_id(revision, name, version), key)
            return len(revision.removed_face_ids)

    def reject_pair(self, key: Key, collection_name: str, request: PairRejection) -> None:
        if request.person == request.other:
            raise InvalidRequest("other: it must differ from person.")
        with self._begin_revision(collection_name) as revision:
            person_id = _get_unchanged_person_id(revision, request.person, request.version)
            other_id = _get_unchanged_person_id(revision, request.other, request.other_version)
            rejected_pairs.add_pairs(revision.connection, revision.collection.id, person_id, {other_id})
            audit.record_action(revision.connection, key, "reject_pair", revision.collection, person_id=person_id)

    def clear_rejected_pairs(self, key: Key, collection_name: str) -> None:
        with self._begin_revision(collection_name) as revision:
            rejected_pairs.delete_pairs(revision.connection, revision.collection.id)
            audit.record_action(revision.connection, key, "clear_rejected_pairs", revision.collection)

    def list_fitted_models(self, collection_name: str, name: str, face_id: int | None) -> list[FittedModel]:
        """Return the retained models that were fitted on the person's faces, or only on their face `face_id`."""
        with self._database.begin_snapshot() as connection:
            collection = collections.get_by_name(connection, collection_name)
            person_id = people.get_person_id(connection, collection.id, name)
            records = faces.list_person_faces(connection, collection.id, person_id)
            face_ids = [face.id for face in records if face_id in (None, face.id)]
            model_ids = models.list_fitted_model_ids(connection, collection.id, face_ids)
            return [
                FittedModel(id=model.id, active=model.id == collection.model_id)
                for model in models.list_retained_models(connection, collection)
                if model.id in model_ids
            ]

    def export_person(self, key: Key, collection_name: str, name: str) -> Generator[bytes]:
        """Return the chunks of a ZIP file of all that is held on the person."""
        with self._database.open_reader() as connection:
            collection = collections.get_by_name(connection, collection_name)
            person_id = people.get_person_id(connection, collection.id, name)
        audit.record_export(self._database, key, collection, person_id)
        return write_person_export(self._database, collection.id, person_id)

    def count_faces(self, collection_name: str, name: str | None = None) -> int:
        if name is None:
            return self._galleries.get_collection(collection_name).face_count
        return self.get_person(collection_name, name).faces

    def list_faces(
        self, collection_name: str, cursor: str | None, limit: int, name: str | None = None, offset: int = 0
    ) -> Page[Face]:
        with self._database.open_reader() as connection:
            collection_id = collections.get_by_name(connection, collection_name).id
            person_id = None if name is None else people.get_person_id(connection, collection_id, name)
            after_id = parse_integer_cursor(cursor)
            records = faces.list_faces(connection, collection_id, after_id, limit + 1, person_id, offset)
        return build_page(records, limit, lambda face: face.id, _build_face)

    def get_face(self, collection_name: str, face_id: int) -> Face:
        with self._database.open_reader() as connection:
            collection_id = collections.get_by_name(connection, collection_name).id
            return _build_face(faces.get_face(connection, collection_id, face_id))

    def get_crop(self, collection_name: str, face_id: int) -> bytes:
        with self._database.open_reader() as connection:
            return faces.get_crop(connection, collections.get_by_name(connection, collection_name).id, face_id)

    def erase_face(self, key: Key, collection_name: str, face_id: int) -> Face:
        """The person remains, even with no face left."""
        with self._database.allow_disk_reserve(), self._begin_revision(collection_name) as revision:
            connection, collection = revision.connection, revision.collection
            face = faces.get_face(connection, collection.id, face_id)
            faces.erase_face(revision, face_id)
            audit.record_action(connection, key, "erase_face", collection, person_id=face.person_id, subject_id=face_id)
            return _build_face(face)

    def _begin_revision(self, collection_name: str) -> AbstractContextManager[Revision]:
        return begin_revision(self._database, self._galleries.get_collection(collection_name).id)


def compute_version(summary: PersonSummary) -> str:
    """Return a digest of the person's identity, faces and metadata. Ids of people and faces are never reused."""
    face_state = summary.face_count, summary.first_face_id, summary.last_face_id
    state = json.dumps([summary.id, summary.created_at, face_state, summary.metadata], sort_keys=True)
    return hashlib.blake2b(state.encode(), digest_size=_VERSION_BYTES).hexdigest()


def _get_unchanged_person_id(revision: Revision, name: str, version: str | None) -> int:
    """Raise PersonChanged if `version` is given, and nobody has both it and `name`."""
    connection, collection_id = revision.connection, revision.collection.id
    if version is None:
        return people.get_person_id(connection, collection_id, name)
    person_id = people.find_person_id(connection, collection_id, name)
    if person_id is None or compute_version(people.get_summary(connection, collection_id, person_id)) != version:
        raise PersonChanged("A person has been changed, renamed or erased since you read them. Nothing was done.")
    return person_id


def merge_metadata(revision: Revision, person: PersonRecord, metadata: JsonObject) -> None:
    """Set the keys of `metadata`, and keep the person's other keys."""
    if (merged := person.metadata | metadata) != person.metadata:
        _store_merged_metadata(revision, person.id, merged)


def _store_merged_metadata(revision: Revision, person_id: int, merged: JsonObject) -> None:
    try:
        people.set_metadata(revision, person_id, validate_metadata(merged))
    except ValueError as error:
        raise InvalidRequest(f"With what is already stored, {error}.") from None


def _rename_or_merge(revision: Revision, person_id: int, new_name: str, *, may_merge: bool) -> tuple[audit.Action, int]:
    """Return the action taken, and the id of the person who now has `new_name`."""
    if (target := people.find_person(revision.connection, revision.collection.id, new_name)) is None:
        validate_new_person_id(new_name)
        people.rename_person(revision, person_id, new_name)
        return "rename", person_id
    if not may_merge:
        raise Conflict('Someone already has that id. If they are the same person, add "merge": true.')
    source = people.get_summary(revision.connection, revision.collection.id, person_id)
    merge_metadata(revision, target, source.metadata | target.metadata)
    people.merge_person(revision, person_id, target.id)
    return "merge", target.id


def _build_person(summary: PersonSummary) -> Person:
    return Person(
        person=summary.name,
        metadata=summary.metadata,
        faces=summary.face_count,
        first_face_id=summary.first_face_id,
        created_at=summary.created_at,
        expires_at=summary.expires_at,
        version=compute_version(summary),
    )


def _build_face(face: NamedFace) -> Face:
    return Face(face_id=face.id, person=face.name, box=build_box(face.box), created_at=face.created_at)
