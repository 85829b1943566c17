"""The current code serves a database that release 0.1.0 wrote, on SQLite and on PostgreSQL."""

import pytest


@pytest.fixture(scope="module")
def expected(released, database_kind):
    return released.read_json(f"{database_kind}.json")


def test_stored_records_are_returned_as_released(upgraded_installation, expected, assert_compatible):
    responses = {path: upgraded_installation.request_json("GET", path) for path in expected["responses"]}
    assert_compatible(expected["responses"], responses)


def test_audit_entries_are_returned_as_released(upgraded_installation, expected, assert_compatible):
    entries = upgraded_installation.request_json("GET", "/v1/admin/audit?limit=1000")["items"]
    assert_compatible(expected["audit"], entries[-len(expected["audit"]) :])


def test_search_results_are_as_released(upgraded_installation, released, expected, assert_compatible):
    photo_path = released.get_photo_path("0/2")
    identification = upgraded_installation.post_photo("default", "identify", photo_path)
    assert_compatible(expected["identification"], identification, is_from_photo=True)
    verification = upgraded_installation.post_photo("default", "verify", photo_path, person="e-1042")
    assert_compatible(expected["verification"], verification, is_from_photo=True)


def test_issued_keys_keep_their_roles(upgraded_installation, expected):
    for key in expected["keys"]:
        response = upgraded_installation.http.get("/v1/key", headers={"Authorization": f"Bearer {key['key']}"})
        if key["revoked"]:
            assert response.status_code == 401
        else:
            assert (response.json()["role"], response.json()["collection"]) == (key["role"], key["collection"])


def test_queued_jobs_run_from_their_stored_requests(upgraded_installation, expected, assert_compatible):
    jobs = {job_id: upgraded_installation.wait_for_job(job_id) for job_id in expected["queued_jobs"]}
    assert [(job["state"], job["error"]) for job in jobs.values()] == [("succeeded", None)] * 4
    assert_compatible(expected["queued_jobs"], {job_id: job["result"] for job_id, job in jobs.items()})
    model = next(iter(upgraded_installation.client.using("queued-retrain").models()))
    assert (model.active, model.parameters["bits"], model.parameters["levels"]) == (True, 256, 2)


def test_id_with_a_trailing_space_is_reachable(upgraded_installation):
    client = upgraded_installation.client.using("queued-duplicates")
    assert client.get_person("kim ").first_face_id != client.get_person("kim").first_face_id
    assert [face.person for face in client.faces("kim ")] == ["kim ", "kim "]
    assert client.rename("kim ", "kim-2").faces == 2


def test_reenrolling_a_stored_photo_adds_no_face(upgraded_installation, released):
    assert not upgraded_installation.client.enroll("007", released.get_photo_path("1/0")).created


def test_export_holds_the_released_models_and_faces(upgraded_installation, released_archive):
    archive = upgraded_installation.export_archive("default")
    assert [face["jpeg"] for face in archive.faces] == [face["jpeg"] for face in released_archive.faces]
    assert [model["file"] for model in archive.models] == [model["file"] for model in released_archive.models]


def test_new_rows_have_the_released_sampling_order_and_search_key(upgraded_installation, released_archive):
    statement = """
        SELECT people.id, people.draw, people.folded FROM people
        JOIN collections ON collections.id = people.collection_id WHERE collections.name = '{}' ORDER BY people.id
    """
    collection = upgraded_installation.restore_archive(released_archive)
    released_rows = upgraded_installation.query(statement.format("default"))
    assert len(released_rows) == len(released_archive.people)
    assert upgraded_installation.query(statement.format(collection)) == released_rows
