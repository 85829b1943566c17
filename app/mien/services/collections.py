"""Creating, describing, updating, deleting, exporting and restoring collections."""

from collections.abc import Generator
from contextlib import suppress
from typing import IO, NamedTuple

from mien.archive.reader import ArchiveReader
from mien.archive.writer import write_archive
from mien.engines.serialization import serialize_model
from mien.errors import Conflict, ModelUnavailable, NotFound, Unavailable
from mien.gallery.calibration_report import describe_calibration
from mien.gallery.model_cache import Engines, translate_model_errors
from mien.gallery.registry import GalleryRegistry
from mien.schemas import Collection, CollectionChange, Key, NewCollection, Page
from mien.services.pagination import build_page, parse_text_cursor
from mien.store import audit, collections, expiry, keys, models
from mien.store.database import Database
from mien.store.records import CollectionRecord
from mien.store.revisions import Revision, begin_revision

DEFAULT_COLLECTION = "default"


class CollectionSize(NamedTuple):
    name: str
    person_count: int
    face_count: int


class CollectionService:
    def __init__(
        self, database: Database, galleries: GalleryRegistry, engines: Engines, archive_reader: ArchiveReader
    ) -> None:
        self._database = database
        self._galleries = galleries
        self._engines = engines
        self._archive_reader = archive_reader

    def create_collection(self, key: Key, request: NewCollection) -> Collection:
        self._insert_collection(key, request)
        return self.get_collection(request.name)

    def ensure_default_collection(self) -> None:
        with self._database.open_reader() as connection:
            if collections.find_by_name(connection, DEFAULT_COLLECTION):
                return
        with suppress(Conflict), self._database.allow_disk_reserve():
            self._insert_collection(audit.SERVICE_KEY, NewCollection(name=DEFAULT_COLLECTION))

    def get_collection(self, name: str) -> Collection:
        return self._describe_collection(self._galleries.get_collection(name))

    def list_collections(self, key: Key, cursor: str | None, limit: int) -> Page[Collection]:
        with self._database.open_reader() as connection:
            if key.collection:
                records = [record] if (record := collections.find_by_name(connection, key.collection)) else []
            else:
                records = collections.list_collections(connection, parse_text_cursor(cursor), limit + 1)
        return build_page(records, limit, lambda record: record.name, self._describe_collection)

    def list_sizes(self) -> list[CollectionSize]:
        with self._database.open_reader() as connection:
            records = collections.list_collections(connection)
        return [CollectionSize(record.name, record.person_count, record.face_count) for record in records]

    def update_collection(
        self, key: Key, name: str, request: CollectionChange, confirmed_count: int | None = None
    ) -> Collection:
        thresholds: models.FixedThresholds = {
            field: getattr(request, field) for field in models.THRESHOLD_NAMES if field in request.model_fields_set
        }
        with begin_revision(self._database, self._galleries.get_collection(name).id) as revision:
            _require_retention_confirmation(revision, request.retention_days, confirmed_count)
            collections.set_targets(revision, request.target_fpir, request.target_fmr)
            collections.set_options(revision.connection, revision.collection.id, request)
            models.set_fixed_thresholds(revision, revision.collection.model_id, thresholds)
            audit.record_action(revision.connection, key, "change_collection", revision.collection)
        return self.get_collection(name)

    def delete_collection(self, key: Key, name: str, confirmation: str | None) -> None:
        """Hide it at once, and leave its rows to the background purge. `default` is recreated empty."""
        collection_id = self._galleries.get_collection(name).id
        with self._database.allow_disk_reserve(), begin_revision(self._database, collection_id) as revision:
            if revision.collection.person_count and confirmation != name:
                raise Conflict(f"This collection is not empty. To erase everyone in it, add ?confirm={name}.")
            collections.mark_deleted(revision.connection, revision.collection.id)
            keys.revoke_scoped_keys(revision.connection, name)
            audit.record_action(revision.connection, key, "delete_collection", revision.collection)
        self.ensure_default_collection()

    def export_collection(self, key: Key, name: str) -> Generator[bytes]:
        collection = self._galleries.get_collection(name)
        audit.record_export(self._database, key, collection)
        return write_archive(self._database, collection.id)

    def restore_collection(self, key: Key, name: str, stream: IO[bytes], *, include_erased: bool = False) -> Collection:
        skipped_count = self._archive_reader.restore_collection(key, name, stream, include_erased=include_erased)
        return self.get_collection(name).model_copy(update={"skipped_people": skipped_count})

    def _insert_collection(self, key: Key, request: NewCollection) -> None:
        engine = self._engines[request.engine]
        with translate_model_errors():
            model = engine.load_starter_model()
        assert model is not None and engine.starter_prior is not None  # NewCollection allows only such engines.
        model_file, prior = serialize_model(engine.name, model.to_arrays()), engine.starter_prior.to_dict()
        with self._database.begin_write() as connection:
            collections.lock_catalog(connection)
            if collections.find_by_name(connection, request.name):
                raise Conflict(f"There is already a collection '{request.name}'.")
            collection_id = collections.insert_collection(
                connection, request.name, target_fpir=request.target_fpir, target_fmr=request.target_fmr
            )
            collections.set_options(connection, collection_id, request)
            models.insert_model(connection, collection_id, 1, model_file, engine=engine.name, prior=prior)
            audit.record_action(connection, key, "create_collection", collections.get_by_id(connection, collection_id))

    def _describe_collection(self, record: CollectionRecord) -> Collection:
        """A collection that cannot be searched is still described, with the reason in `error`."""
        threshold = verify_threshold = calibration = error_detail = None
        try:
            snapshot = self._galleries.get_snapshot(record)
            calibration = describe_calibration(snapshot)
            record, threshold = snapshot.collection, snapshot.threshold
            verify_threshold = snapshot.compute_verify_threshold(face_count=1)
        except (ModelUnavailable, NotFound, Unavailable) as error:
            error_detail = error.detail
        return Collection(
            name=record.name,
            engine=record.engine,
            model=record.model_id,
            people=record.person_count,
            faces=record.face_count,
            target_fpir=record.target_fpir,
            target_fmr=record.target_fmr,
            threshold=threshold,
            verify_threshold=verify_threshold,
            calibration=calibration,
            error=error_detail,
            created_at=record.created_at,
            **collections.get_options(record),
        )


def _require_retention_confirmation(
    revision: Revision, retention_days: float | None, confirmed_count: int | None
) -> None:
    """Raise Conflict if `retention_days` would make people expire sooner, unless the caller has given their number."""
    current_days = collections.get_by_id(revision.connection, revision.collection.id).retention_days
    if retention_days is None or (current_days is not None and retention_days >= current_days):
        return
    subject_count, overdue_count = expiry.count_subject_people(
        revision.connection, revision.collection.id, retention_days
    )
    if subject_count not in (0, confirmed_count):
        raise Conflict(
            f"This retention period applies to {subject_count} existing people, and would erase {overdue_count} "
            f"of them at once. To confirm, add ?confirm={subject_count}, or --confirm {subject_count} to the command.",
            affected_people=subject_count,
            overdue_people=overdue_count,
        )
