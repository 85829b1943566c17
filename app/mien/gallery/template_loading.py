"""Reading stored templates into arrays. A template is a cache of its crop's encoding, so a bad one is rebuilt."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mien.engines.base import Model
from mien.errors import Conflict, Unavailable
from mien.imaging.crop import Crop
from mien.matching.calibration import Capture
from mien.matching.top_k import TemplateBatch
from mien.store import Connection, collections, faces, templates
from mien.store.database import Database
from mien.store.records import TemplateRecord
from mien.store.revisions import begin_revision
from mien.store.templates import TemplateColumns
from mien.vision.condition import assess_condition

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TemplateReader:
    """Reads one collection's templates under one model."""

    database: Database
    collection_id: int
    model_id: int
    model: Model

    def iterate_batches(
        self, connection: Connection, partition: templates.Partition = templates.WHOLE_COLLECTION
    ) -> Iterator[TemplateBatch]:
        for columns in templates.iterate_batches(connection, self.collection_id, self.model_id, partition=partition):
            yield self._convert_columns(connection, columns)

    def read_faces(self, connection: Connection, face_ids: Sequence[int]) -> TemplateBatch:
        records = templates.list_by_face_ids(connection, self.collection_id, self.model_id, face_ids)
        return self.build_batch(connection, records)

    def read_person(self, connection: Connection, person_id: int) -> TemplateBatch:
        records = templates.list_by_person(connection, self.collection_id, self.model_id, person_id)
        return self.build_batch(connection, records)

    def read_capture(self, face_id: int) -> Capture | None:
        with self.database.open_reader() as connection:
            return read_capture(connection, self.collection_id, face_id)

    def build_batch(self, connection: Connection, records: Sequence[TemplateRecord]) -> TemplateBatch:
        return self._convert_columns(connection, TemplateColumns.from_rows(records))

    def _convert_columns(self, connection: Connection, columns: TemplateColumns) -> TemplateBatch:
        """A template that is missing or has the wrong size is encoded from its crop, or omitted if that fails."""
        template_size = self.model.template_size
        if invalid_ids := {
            face_id
            for face_id, template in zip(columns.face_ids, columns.templates, strict=True)
            if len(template or b"") != template_size
        }:
            rebuilt = self._rebuild_templates(connection, sorted(invalid_ids))
            records = [
                record._replace(template=rebuilt.get(record.face_id, record.template))
                for record in columns.to_records()
                if record.face_id in rebuilt or record.face_id not in invalid_ids
            ]
            columns = TemplateColumns.from_rows(records)
        matrix = np.frombuffer(b"".join(filter(None, columns.templates)), np.uint8).reshape(-1, template_size)
        return TemplateBatch(np.array(columns.face_ids, np.int64), np.array(columns.person_ids, np.int64), matrix)

    def _rebuild_templates(self, connection: Connection, face_ids: Sequence[int]) -> dict[int, bytes]:
        collection = collections.get_by_id(connection, self.collection_id)
        rebuilt: dict[int, bytes] = {}
        for face_id, jpeg in faces.get_crops(connection, self.collection_id, face_ids).items():
            try:
                rebuilt |= encode_crops(self.model, {face_id: jpeg})
            except Conflict:
                log.error("face skipped: damaged crop", extra={"collection": collection.name, "face_id": face_id})
        # A model that was just replaced gets no templates for new faces, which is not damage.
        if rebuilt and collection.model_id == self.model_id:
            for face_id in rebuilt:
                log.warning("template rebuilt from its crop", extra={"collection": collection.name, "face_id": face_id})
            with suppress(Unavailable), begin_revision(self.database, self.collection_id) as revision:
                if revision.collection.model_id == self.model_id:
                    templates.upsert_templates(revision.connection, self.collection_id, self.model_id, rebuilt)
        return rebuilt


def read_capture(connection: Connection, collection_id: int, face_id: int) -> Capture | None:
    """Return None if the stored crop is erased or damaged."""
    try:
        crop = decode_crop(face_id, faces.get_crops(connection, collection_id, [face_id])[face_id])
    except KeyError, Conflict:
        return None
    return Capture(crop, assess_condition(crop).score)


def decode_crop(face_id: int, jpeg: bytes) -> Crop:
    try:
        return Crop.from_jpeg(jpeg)
    except OSError, KeyError, ValueError:
        raise Conflict(f"The stored crop of face {face_id} is damaged. Delete that face.") from None


def encode_crops(model: Model, jpegs_by_face: Mapping[int, bytes]) -> dict[int, bytes]:
    """Return the template of each stored crop, by face id."""
    matrix = model.encode([decode_crop(face_id, jpeg) for face_id, jpeg in jpegs_by_face.items()])
    return {face_id: template.tobytes() for face_id, template in zip(jpegs_by_face, matrix, strict=True)}
