"""Faces and their crops."""

import time
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from mien.errors import NotFound
from mien.store import vacuum
from mien.store.compiled_query import CompiledQuery, CompiledStatement, InListQuery
from mien.store.encryption import CROP, get_cipher, get_write_cipher
from mien.store.expiry import EXPIRES_AT
from mien.store.records import (
    FaceOwner,
    FaceRecord,
    FaceReference,
    FaceWithCrop,
    NamedFace,
    fetch_record,
    fetch_records,
    get_columns,
)
from mien.store.revisions import Revision
from mien.store.tables import crops, faces, fitted_faces, models, people

_IN_COLLECTION = faces.c.collection_id == bindparam("collection_id")
_OF_PERSON = _IN_COLLECTION & (faces.c.person_id == bindparam("person_id"))
_INSERT_FACE = CompiledStatement(insert(faces))
_INSERT_CROP = CompiledStatement(insert(crops))
_SELECT_OWNERS = InListQuery(
    FaceOwner,
    lambda ids: select(faces.c.id, people.c.name, EXPIRES_AT).join(people).where(_IN_COLLECTION, faces.c.id.in_(ids)),
)
_SELECT_PERSON_FACES = CompiledQuery(FaceRecord, select(*get_columns(FaceRecord, faces)).where(_OF_PERSON))
_SELECT_BY_IDS = InListQuery(
    FaceRecord, lambda ids: select(*get_columns(FaceRecord, faces)).where(_IN_COLLECTION, faces.c.id.in_(ids))
)
_SELECT_CROPS = InListQuery(
    lambda face_id, jpeg: (face_id, jpeg),
    lambda ids: select(crops.c.face_id, crops.c.jpeg).where(
        crops.c.collection_id == bindparam("collection_id"), crops.c.face_id.in_(ids)
    ),
)
_SELECT_ANY_PERSON_FACE = CompiledQuery(int, select(faces.c.id).where(_OF_PERSON).limit(1))
_SELECT_NAMED = select(*get_columns(NamedFace, faces, people)).join_from(faces, people).order_by(faces.c.id)
_SELECT_WITH_CROPS = select(*get_columns(FaceWithCrop, faces, crops)).join_from(faces, crops).order_by(faces.c.id)


def insert_faces(connection: Connection, collection_id: int, records: Sequence[FaceWithCrop]) -> None:
    """Insert outside a revision: the caller updates the collection's counters."""
    cipher = get_write_cipher(connection)
    rows = [
        {
            "collection_id": collection_id,
            "face_id": record.id,
            **record._asdict(),
            "jpeg": CROP.encrypt(cipher, record.jpeg, (collection_id, record.id)),
        }
        for record in records
    ]
    _INSERT_FACE.execute_many(connection, rows)
    _INSERT_CROP.execute_many(connection, rows)


def add_face(revision: Revision, person_id: int, digest: bytes, box: Sequence[int], jpeg: bytes) -> int:
    face = FaceWithCrop(revision.collection.revision, person_id, digest, list(box), time.time(), jpeg)
    revision.enrolled_person_count_delta += not _has_faces(revision, person_id)
    insert_faces(revision.connection, revision.collection.id, [face])
    revision.added_face_ids.append(face.id)
    return face.id


def get_face(connection: Connection, collection_id: int, face_id: int) -> NamedFace:
    statement = _SELECT_NAMED.where(faces.c.collection_id == collection_id, faces.c.id == face_id)
    if (face := fetch_record(connection, NamedFace, statement)) is None:
        raise NotFound(f"This collection has no face {face_id}.", resource="face")
    return face


def get_owner_names(connection: Connection, collection_id: int, face_ids: Sequence[int]) -> dict[int, str]:
    """Return the name of each face's current owner. Erased faces and expired people are omitted."""
    owners = list_owners(connection, collection_id, face_ids)
    return {owner.face_id: owner.name for owner in owners if owner.is_unexpired()}


def list_owners(connection: Connection, collection_id: int, face_ids: Sequence[int]) -> list[FaceOwner]:
    return _SELECT_OWNERS.fetch_all(connection, face_ids, collection_id=collection_id)


def list_faces(
    connection: Connection, collection_id: int, after_id: int, limit: int, person_id: int | None = None, offset: int = 0
) -> list[NamedFace]:
    statement = _SELECT_NAMED.where(faces.c.collection_id == collection_id, faces.c.id > after_id)
    if person_id is not None:
        statement = statement.where(faces.c.person_id == person_id)
    return fetch_records(connection, NamedFace, statement.limit(limit).offset(offset))


def list_by_ids(connection: Connection, collection_id: int, face_ids: Sequence[int]) -> list[FaceRecord]:
    return _SELECT_BY_IDS.fetch_all(connection, face_ids, collection_id=collection_id)


def list_person_faces(connection: Connection, collection_id: int, person_id: int) -> list[FaceRecord]:
    return _SELECT_PERSON_FACES.fetch_all(connection, collection_id=collection_id, person_id=person_id)


def list_first_faces(
    connection: Connection, collection_id: int, person_ids: Sequence[int], max_per_person: int
) -> list[FaceReference]:
    """Return the oldest `max_per_person` faces of each of `person_ids`."""
    rank = func.row_number().over(partition_by=faces.c.person_id, order_by=faces.c.id).label("rank")
    person_filter = (faces.c.collection_id == collection_id) & faces.c.person_id.in_(person_ids)
    ranked = select(faces.c.id, faces.c.person_id, rank).where(person_filter).subquery()
    statement = select(ranked.c.id, ranked.c.person_id).where(ranked.c.rank <= max_per_person)
    return fetch_records(connection, FaceReference, statement)


def get_crops(connection: Connection, collection_id: int, face_ids: Sequence[int]) -> dict[int, bytes]:
    """Return the JPEG of each face by id. Erased faces are omitted, and a crop that fails authentication is empty."""
    cipher, rows = get_cipher(connection), _SELECT_CROPS.fetch_all(connection, face_ids, collection_id=collection_id)
    return {face_id: CROP.decrypt_or_report(cipher, jpeg, (collection_id, face_id)) or b"" for face_id, jpeg in rows}


def get_crop(connection: Connection, collection_id: int, face_id: int) -> bytes:
    statement = select(crops.c.jpeg).where(crops.c.collection_id == collection_id, crops.c.face_id == face_id)
    cipher = get_cipher(connection)
    if (jpeg := connection.scalar(statement)) is None:
        raise NotFound(f"This collection has no face {face_id}.", resource="face")
    return CROP.decrypt(cipher, jpeg, (collection_id, face_id), "Delete that face.")


def list_faces_with_crops(connection: Connection, collection_id: int, after_id: int, limit: int) -> list[FaceWithCrop]:
    statement = _SELECT_WITH_CROPS.where(faces.c.collection_id == collection_id, faces.c.id > after_id)
    cipher, records = get_cipher(connection), fetch_records(connection, FaceWithCrop, statement.limit(limit))
    return [face._replace(jpeg=CROP.decrypt(cipher, face.jpeg, (collection_id, face.id))) for face in records]


def move_faces(revision: Revision, source_person_id: int, target_person_id: int) -> None:
    target_had_faces = _has_faces(revision, target_person_id)
    person_faces = (faces.c.collection_id == revision.collection.id) & (faces.c.person_id == source_person_id)
    statement = update(faces).where(person_faces).values(person_id=target_person_id).returning(faces.c.id)
    moved_ids = revision.connection.scalars(statement).all()
    revision.enrolled_person_count_delta -= bool(moved_ids) and target_had_faces
    # An index handles a change of owner as a removal and an addition.
    revision.removed_face_ids += moved_ids
    revision.added_face_ids += moved_ids


def erase_face(revision: Revision, face_id: int) -> None:
    _erase_faces(revision, faces.c.id == face_id)


def erase_person_faces(revision: Revision, person_id: int) -> None:
    _erase_faces(revision, faces.c.person_id == person_id)


def _erase_faces(revision: Revision, condition: ColumnElement[bool]) -> None:
    """Delete the faces that meet `condition`, all of one person, and invalidate every model fitted on one of them."""
    connection, collection_id = revision.connection, revision.collection.id
    condition &= faces.c.collection_id == collection_id
    is_fitted_on_them = models.c.id.in_(select(fitted_faces.c.model_id).join(faces).where(condition))
    connection.execute(
        update(models)
        .where(models.c.collection_id == collection_id, models.c.invalidated_at.is_(None), is_fitted_on_them)
        .values(invalidated_at=time.time())
    )
    statement = delete(faces).where(condition).returning(faces.c.id, faces.c.person_id)
    if erased_faces := fetch_records(connection, FaceReference, statement):
        revision.removed_face_ids += [face.face_id for face in erased_faces]
        revision.enrolled_person_count_delta -= not _has_faces(revision, erased_faces[0].person_id)
        vacuum.request_vacuum(connection)


def _has_faces(revision: Revision, person_id: int) -> bool:
    connection, collection_id = revision.connection, revision.collection.id
    return bool(_SELECT_ANY_PERSON_FACE.fetch_all(connection, collection_id=collection_id, person_id=person_id))
