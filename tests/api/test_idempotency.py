"""The Idempotency-Key header, on both databases."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select, update

from mien.store.tables import idempotent_requests
from tests.support.servers import wait_until


@pytest.fixture
def headers():
    return {"Idempotency-Key": secrets.token_hex()}


@pytest.fixture
def collection(parametrized_server):
    return parametrized_server.create_collection()


def post_key(collection, headers, role="identify"):
    return collection.http.post("/v1/admin/keys", json={"role": role, "collection": collection.name}, headers=headers)


def count_keys(collection):
    keys = collection.http.get("/v1/admin/keys", params={"limit": 1000}).json()["items"]
    return sum(key["collection"] == collection.name for key in keys)


def test_concurrent_repeats_create_one_key_and_store_no_secret(parametrized_server, collection, headers):
    with ThreadPoolExecutor(6) as executor:
        responses = list(executor.map(lambda _: post_key(collection, headers), range(6)))
    assert {(response.status_code, response.content) for response in responses} == {(201, responses[0].content)}
    assert sum("Idempotent-Replayed" in response.headers for response in responses) == 5
    assert count_keys(collection) == 1
    with parametrized_server.open_database() as database, database.open_reader() as connection:
        stored = repr(connection.execute(select(idempotent_requests)).all())
    assert responses[0].json()["key"] not in stored
    assert headers["Idempotency-Key"] not in stored


def test_same_key_with_different_request_gives_422(collection, headers):
    post_key(collection, headers)
    response = post_key(collection, headers, role="admin")
    assert (response.status_code, count_keys(collection)) == (422, 1)
    assert "different request" in response.json()["detail"]


def test_other_api_key_does_not_get_stored_response(parametrized_server, collection, headers):
    first = post_key(collection, headers).json()
    assert post_key(collection, headers | parametrized_server.create_key_headers("admin")).json()["key"] != first["key"]


def test_repeated_erasure_keeps_person_who_was_added_again(collection, headers):
    path = f"{collection.path}/people"
    assert collection.http.delete(f"{path}/e-1", headers=headers).status_code == 404  # An error is not stored.
    for _ in range(2):
        assert collection.http.post(path, json={"person": "e-1"}).status_code == 201
        assert collection.http.delete(f"{path}/e-1", headers=headers).status_code == 204
    assert collection.get_json()["people"] == 1


def test_repeated_restore_returns_first_response(collection, headers):
    collection.http.post(f"{collection.path}/people", json={"person": "e-1"})
    archive = collection.http.get(f"{collection.admin_path}/export").content
    first, second = (
        collection.http.post(f"{collection.admin_path}-copy/restore", content=archive, headers=headers)
        for _ in range(2)
    )
    assert (first.status_code, second.status_code, second.json()) == (201, 201, first.json())


def test_record_expires_after_24_hours(parametrized_server, collection, headers):
    post_key(collection, headers)
    with parametrized_server.open_database() as database, database.begin_write() as connection:
        connection.execute(update(idempotent_requests).values(created_at=idempotent_requests.c.created_at - 86_400))
    wait_until(lambda: "Idempotent-Replayed" not in post_key(collection, headers).headers)
    assert count_keys(collection) == 2


@pytest.mark.parametrize("value", [b"", b"k" * 256, "é".encode()])
def test_invalid_header_gives_422(collection, value):
    assert (post_key(collection, {"Idempotency-Key": value}).status_code, count_keys(collection)) == (422, 0)
