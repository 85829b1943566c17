import io
from urllib.parse import quote

import pytest
from PIL import Image

from tests.support.images import enroll_people

SPECIAL_PERSON_IDS = [
    "[test]",
    "a b",
    "50%",
    "a%2Fb",
    "what?",
    "#1",
    "a\\b",
    "...",
    "<b>&",
    "=1+1",
    "';--",
    "李",
    "😀" * 200,
]


@pytest.mark.parametrize("person_id", SPECIAL_PERSON_IDS, ids=range(len(SPECIAL_PERSON_IDS)))
def test_person_is_read_renamed_and_erased_when_id_has_special_characters(parametrized_server, orl, person_id):
    collection, http = parametrized_server.create_collection(), parametrized_server.http
    path = f"{collection.path}/people/{quote(person_id, safe='')}"
    collection.enroll(person_id, orl["s1"][0])
    assert http.get(path).json()["person"] == collection.get_match(orl["s1"][0]) == person_id
    assert http.patch(path, json={"person": "plain"}).json()["person"] == collection.get_match(orl["s1"][0]) == "plain"
    assert http.patch(f"{collection.path}/people/plain", json={"person": person_id}).json()["person"] == person_id
    assert http.delete(path).status_code == 204
    assert collection.get_json()["people"] == 0


def test_person_ids_are_equal_after_unicode_normalization(server, orl):
    collection = server.create_collection()
    collection.enroll("e\u0301", orl["s1"][0])
    collection.enroll("é", orl["s1"][1])
    assert collection.get_json("/people/e\u0301")["faces"] == 2


def test_erase_person_removes_faces_crops_and_candidates(parametrized_server, orl):
    collection = enroll_people(parametrized_server.create_collection(), orl, 2, photos_per_person=2)
    face_ids = [item["face_id"] for item in collection.get_json("/faces?person=s1")["items"]]
    crop_response = parametrized_server.http.get(f"{collection.path}/faces/{face_ids[0]}/image")
    assert Image.open(io.BytesIO(crop_response.content)).size == (192, 192)

    parametrized_server.http.delete(f"{collection.path}/people/s1").raise_for_status()
    paths = ["/people/s1", *(f"/faces/{face_id}{suffix}" for face_id in face_ids for suffix in ("", "/image"))]
    assert [parametrized_server.http.get(collection.path + path).status_code for path in paths] == [404] * 5
    assert [candidate["person"] for candidate in collection.identify(orl["s1"][0])["faces"][0]["candidates"]] == ["s2"]
    assert (collection.get_json()["people"], collection.get_json()["faces"]) == (1, 2)


def test_erase_face_keeps_person(parametrized_server, orl):
    collection = parametrized_server.create_collection()
    face_id = collection.enroll("s1", orl["s1"][0])["face_id"]
    assert parametrized_server.http.delete(f"{collection.path}/faces/{face_id}").status_code == 204
    assert collection.get_match(orl["s1"][0]) is None
    assert collection.get_json("/people/s1")["faces"] == 0
    assert collection.enroll("s1", orl["s1"][0])["face_id"] > face_id


def test_duplicates_are_listed_and_merged_only_on_request(parametrized_server, orl):
    collection, http = enroll_people(parametrized_server.create_collection(), orl, 6), parametrized_server.http
    collection.enroll("duplicate", orl["s2"][0], metadata='{"desk": 4}')
    job = collection.run_job("duplicates")
    assert [{pair["person"], pair["other"]} for pair in job["result"]["pairs"]] == [{"s2", "duplicate"}]

    assert http.patch(f"{collection.path}/people/duplicate", json={"person": "s2"}).status_code == 409
    merged = http.patch(f"{collection.path}/people/duplicate", json={"person": "s2", "merge": True}).json()
    assert (merged["faces"], merged["metadata"]) == (2, {"desk": 4})
    assert (collection.get_json()["people"], collection.get_json()["faces"]) == (6, 7)
    person_ids = [
        candidate["person"] for candidate in collection.identify(orl["s2"][0], top_k=10)["faces"][0]["candidates"]
    ]
    assert (person_ids[0], len(person_ids)) == ("s2", 6)
    assert collection.wait_for_job(job)["result"]["pairs"] == []


def test_people_are_paginated_and_searched(parametrized_server):
    collection, person_ids = parametrized_server.create_collection(), ["B", "a", "a%", "a_", "b", "É", "é1"]
    for person_id in reversed(person_ids):
        parametrized_server.http.post(f"{collection.path}/people", json={"person": person_id}).raise_for_status()
    listed_ids, cursor = [], ""
    while cursor is not None:
        page = collection.get_json(f"/people?limit=2&cursor={cursor}")
        listed_ids, cursor = listed_ids + [item["person"] for item in page["items"]], page["next_cursor"]
    assert listed_ids == person_ids
    for query, expected_ids in {"%": ["a%"], "_": ["a_"], "é": ["É", "é1"]}.items():
        assert [item["person"] for item in collection.get_json(f"/people?q={quote(query)}")["items"]] == expected_ids
    assert parametrized_server.http.get(f"{collection.path}/people?cursor=AAAA").status_code == 422


@pytest.mark.parametrize("padded_id", ["kim ", " kim", "kim \u200d", "kim\u3164"])
def test_new_id_is_rejected_with_surrounding_whitespace(collection, orl, padded_id):
    collection.enroll("kim", orl["s1"][0])
    responses = [
        collection.post_image("enroll", orl["s2"][0], person=padded_id),
        collection.http.post(f"{collection.path}/people", json={"person": padded_id}),
        collection.http.patch(f"{collection.path}/people/kim", json={"person": padded_id}),
    ]
    assert [(response.status_code, "whitespace" in response.text) for response in responses] == [(422, True)] * 3
    assert [person["person"] for person in collection.get_json("/people")["items"]] == ["kim"]


def test_stored_id_stays_reachable_with_surrounding_whitespace(server, collection, orl):
    collection.enroll("stored-kim", orl["s1"][0])
    with server.open_database() as database, database.begin_write() as connection:
        connection.exec_driver_sql("UPDATE people SET name = 'kim ' WHERE name = 'stored-kim'")
    collection.enroll("kim ", orl["s1"][1])
    assert collection.get_json("/people/kim%20")["faces"] == 2
    assert collection.http.patch(f"{collection.path}/people/kim%20", json={"person": "kim"}).json()["faces"] == 2


def test_batch_enrollment_continues_after_a_padded_id(collection, orl):
    files = [("image", ("photo", orl[person][0].read_bytes())) for person in ("s1", "s2")]
    form = {"people": '[{"person": "kim "}, {"person": "lee"}]'}
    rejected, enrolled = collection.http.post(f"{collection.path}/enroll-many", files=files, data=form).json()[
        "results"
    ]
    assert (rejected["code"], enrolled["person"], collection.get_json()["people"]) == ("invalid_request", "lee", 1)
