"""Public metadata keys, JSON Merge Patch, and the resource that a 404 names."""

import json

import pytest

METADATA = {"name": "Jörg", "salary": 1, "badge": {"color": "red", "number": 7}}


def send_merge_patch(collection, person, patch):
    headers = {"Content-Type": "application/merge-patch+json; charset=utf-8"}
    return collection.http.patch(f"{collection.path}/people/{person}", content=json.dumps(patch), headers=headers)


def test_match_returns_only_public_keys_to_identify_key(parametrized_server, orl):
    collection = parametrized_server.create_collection()
    collection.enroll("e-1", orl["s1"][0], metadata=json.dumps(METADATA))
    headers = parametrized_server.create_key_headers("identify", collection.name)

    def get_metadata(photo):
        verification = collection.post_image("verify", photo, headers, person="e-1").json()
        assert collection.identify(photo, headers=headers)["faces"][0]["metadata"] == verification["metadata"]
        return verification["metadata"]

    assert get_metadata(orl["s1"][0]) == {}
    settings = {"public_metadata_keys": ["name", "absent"]}
    assert collection.http.patch(collection.path, json=settings, headers=headers).status_code == 403
    collection.http.patch(collection.path, json=settings).raise_for_status()
    assert (get_metadata(orl["s1"][0]), get_metadata(orl["s2"][0])) == ({"name": "Jörg"}, None)

    archive = collection.http.get(f"{collection.admin_path}/export").content
    restored = collection.http.post(f"{collection.admin_path}-copy/restore", content=archive).json()
    assert restored["public_metadata_keys"] == ["name", "absent"]


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ({"metadata": {"team": "IT"}}, METADATA | {"team": "IT"}),
        ({"metadata": {"salary": None, "badge": {"color": None}}}, {"name": "Jörg", "badge": {"number": 7}}),
        ({"metadata": {"name": {"first": "Jörg", "last": None}}}, METADATA | {"name": {"first": "Jörg"}}),
        ({"metadata": None}, {}),
        ({"person": "e-2"}, METADATA),
    ],
)
def test_merge_patch_follows_rfc_7396(collection, patch, expected):
    collection.http.post(f"{collection.path}/people", json={"person": "e-1", "metadata": METADATA})
    person = send_merge_patch(collection, "e-1", patch).json()["person"]
    assert collection.get_json(f"/people/{person}")["metadata"] == expected


def test_merge_patch_changes_nothing_when_result_is_too_large(collection):
    metadata = {"first": "x" * 9000}
    collection.http.post(f"{collection.path}/people", json={"person": "e-1", "metadata": metadata})
    assert send_merge_patch(collection, "e-1", {"person": "e-2", "metadata": {"second": "x" * 9000}}).status_code == 422
    assert collection.get_json("/people/e-1")["metadata"] == metadata


def test_not_found_names_missing_resource(collection):
    expected = {
        "/v1/collections/absent/people/e-1": "collection",
        f"{collection.path}/people/e-1": "person",
        f"{collection.path}/faces/9": "face",
        f"{collection.path}/faces/9/image": "face",
        "/v1/admin/jobs/absent": "job",
    }
    assert {path: collection.http.get(path).json()["resource"] for path in expected} == expected
