"""Consistency among several server processes that share a database."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.images import enroll_people
from tests.support.servers import CollectionClient, Server


@pytest.fixture(scope="module")
def replicas(create_database_url, tmp_path_factory):
    """Two servers that start concurrently on an empty database."""
    data_directory, database_url = tmp_path_factory.mktemp("replicas") / "data", create_database_url()
    servers = [Server(data_directory, database_url=database_url).start() for _ in range(2)]
    try:
        yield [server.wait_until_ready() for server in servers]
    finally:
        for server in servers:
            server.stop()


def test_replica_reads_reflect_writes_on_other_replica(replicas, orl):
    first = replicas[0].create_collection()
    second = CollectionClient(replicas[1].http, first.name)
    for index, person in enumerate(list(orl)[:12]):
        writer, reader = (first, second) if index % 2 else (second, first)
        writer.enroll(person, orl[person][0])
        assert reader.get_match(orl[person][0]) == person
        if index % 3 == 0:
            reader.http.delete(f"{first.path}/people/{person}").raise_for_status()
            assert writer.get_match(orl[person][0]) is None
        elif index % 3 == 1:
            reader.http.patch(
                f"{first.path}/people/{person}", json={"person": "merged", "merge": True}
            ).raise_for_status()
            assert writer.get_match(orl[person][0]) == "merged"
    first.run_job("retrain", force=True)
    assert second.identify(orl["s3"][1]) == first.identify(orl["s3"][1])
    assert second.get_json()["model"] == 2


def test_read_cache_is_invalidated_by_write_on_other_replica(replicas, orl):
    first = enroll_people(replicas[0].create_collection(), orl, 1)
    second, key_headers = CollectionClient(replicas[1].http, first.name), replicas[0].create_key_headers("identify")

    def send_searches():  # Each thread has its own cache.
        return [second.post_image("identify", orl["s1"][0], key_headers) for _ in range(8)]

    assert {response.json()["faces"][0]["match"] for response in send_searches()} == {"s1"}
    first.http.patch(f"{first.path}/people/s1", json={"person": "renamed"}).raise_for_status()
    assert {response.json()["faces"][0]["match"] for response in send_searches()} == {"renamed"}
    key_id = first.http.get("/v1/key", headers=key_headers).json()["id"]
    first.http.delete(f"/v1/admin/keys/{key_id}").raise_for_status()
    assert {response.status_code for response in send_searches()} == {401}


def test_restarted_replica_computes_same_threshold_as_incremental_updates(replicas, orl):
    collection = enroll_people(replicas[0].create_collection(), orl, 30, photos_per_person=2)
    for index in range(1, 30, 4):
        collection.http.delete(f"{collection.path}/people/s{index}").raise_for_status()
        collection.http.patch(
            f"{collection.path}/people/s{index + 1}", json={"person": "s3", "merge": True}
        ).raise_for_status()
    assert (collection.get_json()["people"], collection.get_json()["faces"]) == (14, 44)
    replicas[1].stop()
    replicas[1].start().wait_until_ready()
    assert CollectionClient(replicas[1].http, collection.name).get_json() == collection.get_json()


def test_server_reloads_restored_backup_at_same_revision(tmp_path, orl):
    def copy_database(source, target):
        with closing(sqlite3.connect(source)) as first, closing(sqlite3.connect(target)) as second:
            first.backup(second)

    with Server(tmp_path / "data") as server:
        collection = enroll_people(CollectionClient(server.http), orl, 2)
        (tmp_path / "fork").mkdir()
        copy_database(server.data_directory / "mien.db", tmp_path / "fork/mien.db")
        collection.enroll("s3", orl["s3"][0])
        assert collection.get_match(orl["s3"][0]) == "s3"
        with Server(tmp_path / "fork") as fork:
            CollectionClient(fork.http).enroll("s4", orl["s4"][0])
        copy_database(tmp_path / "fork/mien.db", server.data_directory / "mien.db")
        assert (collection.get_match(orl["s3"][0]), collection.get_match(orl["s4"][0])) == (None, "s4")
