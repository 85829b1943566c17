import base64
import gzip
import json
import subprocess
import sys

import pytest

from tests.support.images import enroll_people
from tests.support.servers import CollectionClient, PostgresServer, Server, wait_until
from tests.support.stored_data import read_files

KEY, OTHER_KEY = (base64.b64encode(bytes([index]) * 32).decode() for index in (1, 2))


def run_mien(server, *arguments, **environment):
    command = [sys.executable, "-m", "mien", *map(str, arguments)]
    return subprocess.run(command, env=server.environment | environment, capture_output=True, text=True, timeout=120)


def get_encryption_status(server):
    return server.http.get("/v1/admin/encryption").json()["status"]


def store_markers(server, orl):
    """Store a value in every encrypted column, and return a part of each one's plaintext."""
    collection, http = CollectionClient(server.http), server.http
    http.patch(collection.path, json={"record_searches": True, "event_images": True}).raise_for_status()
    enroll_people(collection, orl, 8).enroll("s1", orl["s1"][0], metadata='{"note": "metadata-marker"}')
    assert collection.run_job("retrain", force=True)["state"] == "succeeded"
    collection.identify(orl["s1"][1])
    image = http.get(f"{collection.path}/events/{collection.get_json('/events')['items'][0]['id']}/image").content
    webhook = {"url": f"{server.url}/webhook-marker", "types": ["stream.failed"]}
    secret = http.post(f"{collection.admin_path}/webhooks", json=webhook).json()["secret"]
    stream = {"name": "door", "url": f"http://user:password-marker@127.0.0.1:{server.port}/video", "enabled": False}
    http.post(f"{collection.admin_path}/streams", json=stream).raise_for_status()
    markers = [b"metadata-marker", b"webhook-marker", b"password-marker", secret.encode(), image[1000:1032]]
    for line in map(json.loads, gzip.decompress(http.get(f"{collection.admin_path}/export").content).splitlines()):
        for field, offset in (("jpeg", 1000), ("code", 40), ("file", 100_000)):
            markers += [base64.b64decode(line[field])[offset : offset + 32]] if field in line else []
    return markers


def test_sqlite_converts_under_traffic_and_keeps_no_plaintext(tmp_path, orl):
    with Server(tmp_path / "data") as server:
        markers, collection = store_markers(server, orl), CollectionClient(server.http)
        archive = server.http.get(f"{collection.admin_path}/export").content
        assert get_encryption_status(server) == "off"
    content = read_files(server.data_directory)
    assert all(marker in content for marker in markers)
    assert "Encryption at rest: off" in server.log_path.read_text()

    server.environment["MIEN_ENCRYPTION_KEY"] = KEY
    with server:
        other_collection = server.create_collection()
        for person in orl:
            other_collection.enroll(person, orl[person][0])
        wait_until(lambda: get_encryption_status(server) == "on")
        wait_until(
            lambda: (content := read_files(server.data_directory)) and not any(map(content.__contains__, markers))
        )
        assert server.http.get(f"{collection.admin_path}/export").content == archive
        assert server.http.get(f"{collection.admin_path}/webhooks").json()["items"][0]["url"].endswith("webhook-marker")
        assert "127.0.0.1" in server.http.get(f"{collection.admin_path}/streams/door").json()["url"]
    assert "Encryption at rest: on (converting" in server.log_path.read_text()
    assert run_mien(server, "encryption", "verify").stdout == "0 values failed authentication.\n"


def test_postgresql_files_hold_no_plaintext(postgres_bin_directory, tmp_path, orl):
    with (
        PostgresServer(postgres_bin_directory) as postgres,
        Server(tmp_path / "data", database_url=postgres.create_database(), encryption_key=KEY) as server,
    ):
        markers = store_markers(server, orl)
        server.http.post("/v1/collections/default/people", json={"person": "readable-id"}).raise_for_status()
        with server.open_database() as database, database.open_reader() as connection:
            connection.exec_driver_sql("CHECKPOINT")
        content = read_files(postgres.data_directory)
    assert [marker for marker in [*markers, b"readable-id"] if marker in content] == [b"readable-id"]


def test_rotation_under_running_server_then_wrong_keys_change_nothing(tmp_path, orl):
    with Server(tmp_path / "data", encryption_key=KEY) as server:
        collection = enroll_people(CollectionClient(server.http), orl, 2)
        (key_path := tmp_path / "new.key").write_text(run_mien(server, "encryption", "generate-key").stdout, "utf-16")
        assert run_mien(server, "encryption", "rotate", "--new-key-file", key_path).returncode == 0
        assert collection.run_job("duplicates")["state"] == "succeeded"  # In a new process.

    content = (server.data_directory / "mien.db").read_bytes()
    for environment, message in (
        ({}, "is not the key"),
        ({"MIEN_ENCRYPTION_KEY": ""}, "The database is encrypted"),
        ({"MIEN_ENCRYPTION_KEY": "hunter2"}, "32 bytes in base64"),
        ({"MIEN_INDEX": "pgvector"}, "plaintext templates"),
    ):
        result = run_mien(server, "serve", "--port", server.port, **environment)
        assert (result.returncode, message in result.stderr, result.stderr.count("\n")) == (1, True, 1), result.stderr
    assert (server.data_directory / "mien.db").read_bytes() == content

    server.environment |= {"MIEN_ENCRYPTION_KEY": "", "MIEN_ENCRYPTION_KEY_FILE": str(key_path)}
    with server:
        assert collection.get_match(orl["s2"][0]) == "s2"


def test_changed_and_swapped_rows_are_reported_by_number(create_database_url, tmp_path, orl):
    with Server(tmp_path / "data", database_url=create_database_url(), encryption_key=KEY) as server:
        collection = enroll_people(CollectionClient(server.http), orl, 4)
    with server.open_database() as database, database.begin_write() as connection:
        for statement in (
            "UPDATE templates SET code = (SELECT code FROM templates WHERE face_id = 1) WHERE face_id = 2",
            "UPDATE crops SET jpeg = substr(jpeg, 1, 2000) WHERE face_id = 3",
            """UPDATE people SET metadata = '{"role": "admin"}' WHERE id = 4""",
        ):
            connection.exec_driver_sql(statement)
    result = run_mien(server, "encryption", "verify")
    assert (result.returncode, result.stdout.splitlines()) == (
        1,
        [
            "The metadata of person number 4 in collection number 1",
            "The template of face 2 under model 1 in collection number 1",
            "The crop of face 3 in collection number 1",
            "3 values failed authentication.",
        ],
    )

    with server:
        assert [collection.get_match(orl[person][0]) for person in ("s1", "s2")] == ["s1", "s2"]
        assert "The template of face 2" in server.log_path.read_text()
        for path, description in (("faces/3/image", "crop of face 3"), ("people/s4", "person number 4")):
            response = server.http.get(f"{collection.path}/{path}")
            assert (response.status_code, description in response.json()["detail"]) == (409, True)
        server.http.patch(f"{collection.path}/people/s4", json={"metadata": {}}).raise_for_status()
        server.http.delete(f"{collection.path}/people/s3").raise_for_status()
        assert run_mien(server, "encryption", "verify").returncode == 0


@pytest.mark.parametrize("has_database", [False, True])
def test_rotation_refuses_database_that_is_missing_or_not_encrypted(server, tmp_path, has_database):
    (key_path := tmp_path / "new.key").write_text(OTHER_KEY)
    environment = {"MIEN_ENCRYPTION_KEY": KEY} | ({} if has_database else {"MIEN_DATA_DIR": str(tmp_path)})
    result = run_mien(server, "encryption", "rotate", "--new-key-file", key_path, **environment)
    assert (result.returncode, ("not encrypted" if has_database else "no database") in result.stderr) == (1, True)
