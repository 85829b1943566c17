"""Changes that are conditional on a person's version, and rejected duplicate pairs."""

import pytest
from sqlalchemy import select

from mien.store.tables import rejected_pairs
from tests.support.images import enroll_people


@pytest.fixture
def collection(parametrized_server, orl):
    """`copy` is a duplicate of `s1`."""
    collection = enroll_people(parametrized_server.create_collection(), orl, 3)
    collection.enroll("copy", orl["s1"][0])
    return collection


def get_version(collection, person):
    return collection.get_json(f"/people/{person}")["version"]


@pytest.mark.parametrize("person", ["copy", "s1"])
def test_merge_is_refused_after_any_change_of_either_person(collection, orl, person):
    http, path = collection.http, f"{collection.path}/people/{person}"

    def build_merge():
        versions = {"version": get_version(collection, "copy"), "target_version": get_version(collection, "s1")}
        return {"person": "s1", "merge": True, **versions}

    for apply_change in (
        lambda: http.patch(path, json={"metadata": {"team": "IT"}}),
        lambda: collection.enroll(person, orl["s1"][1], force=True),
        lambda: (http.patch(path, json={"person": "renamed"}), collection.enroll(person, orl["s9"][0])),
    ):
        merge, version = build_merge(), get_version(collection, person)
        apply_change()
        for response in (
            http.patch(f"{collection.path}/people/copy", json=merge),
            http.delete(path, params={"version": version}),
        ):
            assert (response.status_code, response.json()["code"]) == (409, "person_changed")
    assert http.patch(f"{collection.path}/people/copy", json=build_merge()).is_success


def test_rejected_pair_is_counted_follows_a_merge_and_is_erased(parametrized_server, collection):
    http, path = collection.http, f"{collection.admin_path}/rejected-pairs"

    def count_pairs():
        result = collection.run_job("duplicates")["result"]
        return len(result["pairs"]), result["rejected_count"]

    def count_rows():
        with parametrized_server.open_database() as database, database.open_reader() as connection:
            return len(connection.execute(select(rejected_pairs)).all())

    initial_row_count = count_rows()
    assert http.post(path, json={"person": "s1", "other": "s1"}).status_code == 422
    http.post(path, json={"person": "s1", "other": "copy"}).raise_for_status()
    http.delete(path).raise_for_status()
    assert count_pairs() == (1, 0)
    for person, other in (("s1", "copy"), ("copy", "s1")):
        http.post(path, json={"person": person, "other": other}).raise_for_status()
    assert count_pairs() == (0, 1)
    http.patch(f"{collection.path}/people/copy", json={"person": "s2", "merge": True}).raise_for_status()
    assert (count_pairs(), count_rows()) == ((0, 1), initial_row_count + 1)
    http.delete(f"{collection.path}/people/s2").raise_for_status()
    assert count_rows() == initial_row_count
