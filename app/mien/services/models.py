"""Listing and deleting a collection's models."""

from mien import schemas
from mien.errors import Conflict
from mien.gallery.registry import GalleryRegistry
from mien.services.pagination import build_page, parse_integer_cursor
from mien.store import audit, collections, models
from mien.store.database import Database
from mien.store.records import ModelRecord
from mien.store.revisions import begin_revision


class ModelService:
    def __init__(self, database: Database, galleries: GalleryRegistry) -> None:
        self._database = database
        self._galleries = galleries

    def list_models(self, collection_name: str, cursor: str | None, limit: int) -> schemas.Page[schemas.ModelRecord]:
        with self._database.begin_snapshot() as connection:
            collection = collections.get_by_name(connection, collection_name)
            records = models.list_retained_models(connection, collection, limit + 1, parse_integer_cursor(cursor))
        return build_page(
            records, limit, lambda model: model.id, lambda model: _build_model(model, collection.model_id)
        )

    def delete_model(self, key: schemas.Key, collection_name: str, model_id: int) -> None:
        """Withdraw an inactive model at once, and leave its templates to the background purge."""
        with begin_revision(self._database, self._galleries.get_collection(collection_name).id) as revision:
            connection, collection = revision.connection, revision.collection
            if models.get_model(connection, collection.id, model_id).id == collection.model_id:
                raise Conflict(f"Model {model_id} is active. Activate another first.")
            models.mark_deleted(revision, model_id)
            audit.record_action(connection, key, "delete_model", collection, subject_id=model_id)


def _build_model(model: ModelRecord, active_model_id: int) -> schemas.ModelRecord:
    return schemas.ModelRecord(
        id=model.id,
        engine=model.engine,
        active=model.id == active_model_id,
        parameters=model.parameters,
        fitted_faces=model.fitted_face_count,
        holds_erased=model.invalidated_at is not None,
        threshold=model.threshold,
        verify_threshold=model.verify_threshold,
        comparison=model.comparison,
        created_at=model.created_at,
    )
