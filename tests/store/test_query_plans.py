"""Query cost in SQLite's virtual machine steps, which detects a full scan without timing anything."""

import pytest

from mien.schemas import CollectionOptions
from mien.settings import Settings
from mien.store import collections, events, expiry, faces, models, people, templates
from mien.store.database import Database
from mien.store.migrate import migrate_database
from mien.store.records import FaceWithCrop, PersonRecord
from mien.store.revisions import begin_revision

FACE_COUNT = 5000
STEPS_PER_CALLBACK = 100
IDS = [7, 8, 9, 10, 11]

OPERATIONS = {
    "owner names": lambda revision: faces.get_owner_names(revision.connection, 1, IDS),
    "crops": lambda revision: faces.get_crops(revision.connection, 1, IDS),
    "faces by id": lambda revision: faces.list_by_ids(revision.connection, 1, IDS),
    "templates by face": lambda revision: templates.list_by_face_ids(revision.connection, 1, 1, IDS),
    "templates by person": lambda revision: templates.list_by_person(revision.connection, 1, 1, 7),
    "batch of templates": lambda revision: next(templates.iterate_batches(revision.connection, 1, 1, 5)),
    "cohort": lambda revision: people.sample_unfitted_people(revision.connection, 1, 1, 5),
    "first faces": lambda revision: faces.list_first_faces(revision.connection, 1, IDS, 2),
    "page of people": lambda revision: people.list_summaries(revision.connection, 1, "4", 5),
    "page of faces": lambda revision: faces.list_faces(revision.connection, 1, 4000, 5),
    "page of one person's faces": lambda revision: faces.list_faces(revision.connection, 1, 0, 5, person_id=4000),
    "fitted faces": lambda revision: models.record_fitted_faces(revision.connection, 1, 1, IDS),
    "expired people": lambda revision: expiry.list_expired_ids(revision.connection, get_collection(revision), 5),
    "collections with expiries": lambda revision: expiry.list_due_collection_ids(revision.connection),
    "expired events": lambda revision: events.list_expired_ids(revision.connection, get_collection(revision), 5),
    "page of events": lambda revision: events.list_events(revision.connection, 1, events.EventFilter(since=1), 5),
    "one person's events": lambda revision: events.list_events(
        revision.connection, 1, events.EventFilter(person_id=4000), 5, is_descending=True
    ),
    "events by id": lambda revision: events.delete_events(revision.connection, 1, events.EventFilter(ids=IDS)),
    "merge": lambda revision: people.merge_person(revision, 20, 21),
    "erase": lambda revision: people.erase_person(revision, 30),
}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    database, ids = Database(Settings(data_dir=tmp_path_factory.mktemp("plans"))), range(FACE_COUNT)
    migrate_database(database)
    with database.begin_write() as connection:
        collections.insert_collection(connection, "a", target_fpir=0.01, target_fmr=0.01)
        collections.set_options(connection, 1, CollectionOptions(retention_days=36_500))
        models.insert_model(connection, 1, 1, b"", engine="mslbp", prior={})
        people.insert_people(connection, 1, [PersonRecord(person_id, str(person_id), {}, 0) for person_id in ids])
        faces.insert_faces(connection, 1, [FaceWithCrop(face_id, face_id, b"", [], 0, b"") for face_id in ids])
        templates.insert_templates(connection, 1, 1, dict.fromkeys(ids, b""))
        for person_id in ids:
            events.record_event(connection, 1, "person.enrolled", person_id=person_id)
    return database


def get_collection(revision):
    return collections.get_by_id(revision.connection, 1)._replace(retention_days=36_500)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_query_avoids_full_table_scan(database, operation):
    callbacks = []
    with begin_revision(database, 1) as revision:
        driver = revision.connection.connection.dbapi_connection
        driver.set_progress_handler(lambda: callbacks.append(1), STEPS_PER_CALLBACK)
        OPERATIONS[operation](revision)
        driver.set_progress_handler(None, 0)
    assert STEPS_PER_CALLBACK * len(callbacks) < FACE_COUNT
