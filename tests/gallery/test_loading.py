"""Damage to one face or collection, or one slow load, affects nothing else."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.images import enroll_people
from tests.support.servers import CollectionClient, Server, wait_until


def execute_sql(server, *statements):
    with server.open_database() as database, database.begin_write() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def find_log_entries(server, message):
    entries = [json.loads(line) for line in server.log_path.read_text().splitlines() if line.startswith("{")]
    return [entry for entry in entries if entry["message"].startswith(message)]


@pytest.mark.parametrize(
    "corrupting_statement",
    ["UPDATE templates SET code = substr(code, 1, 100) WHERE face_id = 2", "DELETE FROM templates WHERE face_id = 2"],
    ids=["truncated", "missing"],
)
def test_load_rebuilds_damaged_template_from_crop(create_database_url, tmp_path, orl, corrupting_statement):
    with Server(tmp_path / "data", database_url=create_database_url()) as server:
        collection = enroll_people(CollectionClient(server.http), orl, 3)
        expected = collection.identify(orl["s2"][0])
    execute_sql(server, corrupting_statement)
    with server:
        assert collection.identify(orl["s2"][0]) == expected
        archive = server.http.get(f"{collection.admin_path}/export").content
        assert server.http.post("/v1/admin/collections/copy/restore", content=archive).status_code == 201
    entries = find_log_entries(server, "template rebuilt")
    assert {(entry["collection"], entry["face_id"]) for entry in entries} == {("default", 2)}


def test_load_skips_face_when_template_and_crop_are_damaged(tmp_path, orl):
    with Server(tmp_path / "data") as server:
        collection = enroll_people(CollectionClient(server.http), orl, 5)
    execute_sql(server, "DELETE FROM templates WHERE face_id = 2", "UPDATE crops SET jpeg = x'00' WHERE face_id = 2")
    with server:
        assert [collection.get_match(orl[person][0]) for person in ("s1", "s2")] == ["s1", None]
        assert collection.run_job("retrain")["error"] == "The stored crop of face 2 is damaged. Delete that face."
    assert {entry["face_id"] for entry in find_log_entries(server, "face skipped")} == {2}


def test_new_collection_repairs_a_damaged_starter_file(create_database_url, tmp_path, orl):
    with Server(tmp_path / "data", database_url=create_database_url()) as server:
        collection = enroll_people(CollectionClient(server.http), orl, 2)
    execute_sql(server, "UPDATE model_files SET data = substr(data, 1, 100)")
    with server:
        assert collection.post_image("identify", orl["s1"][0]).status_code == 503
        server.create_collection()
        assert collection.get_match(orl["s1"][0]) == "s1"


def test_service_is_ready_when_one_collection_fails_to_load(tmp_path, orl):
    with Server(tmp_path / "data") as server:
        damaged, intact = (
            enroll_people(CollectionClient(server.http), orl, 2),
            enroll_people(server.create_collection(), orl, 2),
        )
    execute_sql(server, "UPDATE models SET prior = '{}' WHERE collection_id = 1")
    with server:
        assert intact.get_match(orl["s1"][0]) == "s1"
        assert damaged.post_image("identify", orl["s1"][0]).status_code == 503
        assert "'default' failed to load" in damaged.get_json()["error"]
    assert [entry["collection"] for entry in find_log_entries(server, "collection failed")] == ["default"]


def test_search_is_served_while_searches_wait_for_another_collection_to_load(postgres, tmp_path, orl):
    with (
        Server(tmp_path / "data", database_url=postgres.create_database(), queue=4) as server,
        ThreadPoolExecutor(8) as executor,
    ):
        loading, loaded = (
            enroll_people(CollectionClient(server.http), orl, 2),
            enroll_people(server.create_collection(), orl, 2),
        )
        assert loading.get_match(orl["s1"][0]) == loaded.get_match(orl["s1"][0]) == "s1"
        with server.open_database() as database, database.begin_write() as locking_connection:
            locking_connection.exec_driver_sql("LOCK TABLE templates")
            # A gap in the change log forces a reload, which waits for the lock.
            execute_sql(
                server,
                "DELETE FROM changes WHERE collection_id = 1",
                "UPDATE collections SET stamp = 0 WHERE id = 1",
                "INSERT INTO changes SELECT id, revision, 0, '[]', '[]' FROM collections WHERE id = 1",
            )
            searches = [executor.submit(loading.post_image, "identify", orl["s2"][0]) for _ in range(8)]
            wait_until(lambda: sum(search.done() for search in searches) >= 4)  # Those over the key's quota.
            assert wait_until(lambda: loaded.post_image("identify", orl["s1"][0]).is_success)
            assert sum(not search.done() for search in searches) == 4
