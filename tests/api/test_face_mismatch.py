"""Enrollment refuses a face that is not the person who is enrolled under the id."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.images import encode_image, enroll_people


def post_batch(collection, photos_by_person, **form):
    files = [("image", photo if isinstance(photo, bytes) else photo.read_bytes()) for _, photo in photos_by_person]
    form["people"] = json.dumps([{"person": person} for person, _ in photos_by_person])
    return collection.http.post(f"{collection.path}/enroll-many", files=files, data=form).json()["results"]


def list_audit_actions(collection):
    entries = collection.http.get("/v1/admin/audit").json()["items"]
    return [(entry["action"], entry["subject"]) for entry in entries if entry["collection"] == collection.name]


def test_enroll_refuses_another_person_and_changes_nothing(parametrized_server, orl, astronaut):
    collection = enroll_people(parametrized_server.create_collection(), orl, 1)
    response = collection.post_image("enroll", encode_image(astronaut), person="s1", metadata='{"desk": 4}')
    assert (response.status_code, response.json()["code"]) == (409, "face_mismatch")
    person = collection.get_json("/people/s1")
    assert (person["faces"], person["metadata"], collection.get_match(encode_image(astronaut))) == (1, {}, None)


def test_force_enrolls_a_mismatch_and_is_audited(collection, orl, astronaut):
    first, second = (collection.enroll("s1", photo, force=True)["face_id"] for photo in orl["s1"][:3:2])
    forced = collection.enroll("s1", encode_image(astronaut), force=True)["face_id"]
    expected = [("force_enrol", forced), ("enrol", forced), ("enrol", second), ("enrol", first)]
    assert list_audit_actions(collection)[:4] == expected
    assert collection.enroll("s1", encode_image(astronaut))["created"] is False


def test_person_without_faces_accepts_any_face(collection, orl, astronaut):
    face_id = collection.enroll("s1", orl["s1"][0])["face_id"]
    collection.http.delete(f"{collection.path}/faces/{face_id}").raise_for_status()
    assert collection.enroll("s1", encode_image(astronaut))["created"]


def test_person_with_many_faces_still_refuses_most_other_people(collection, orl):
    for photo in orl["s1"]:
        collection.post_image("enroll", photo, person="s1", force=True)
    codes = []
    for person in list(orl)[1:21]:
        codes.append((result := collection.post_image("enroll", orl[person][0], person="s1").json()).get("code"))
        if "face_id" in result:
            collection.http.delete(f"{collection.path}/faces/{result['face_id']}").raise_for_status()
    assert codes.count("face_mismatch") >= 17


def test_batch_is_checked_against_stored_and_earlier_faces(parametrized_server, orl, astronaut):
    collection, stranger = enroll_people(parametrized_server.create_collection(), orl, 1), encode_image(astronaut)
    photos = [("s1", stranger), ("s2", orl["s2"][0]), ("s2", stranger), ("s2", orl["s2"][1])]
    codes = [result.get("code") for result in post_batch(collection, photos)]
    assert codes == ["face_mismatch", None, "face_mismatch", None]
    assert [result["created"] for result in post_batch(collection, photos, force=True)] == [True, False, True, False]


def test_concurrent_enrollments_of_two_people_under_one_id_store_one(parametrized_server, orl, astronaut):
    collection, photos = parametrized_server.create_collection(), [orl["s1"][0], encode_image(astronaut)]
    with ThreadPoolExecutor(len(photos)) as executor:
        responses = executor.map(lambda photo: collection.post_image("enroll", photo, person="new"), photos)
        assert sorted(response.status_code for response in responses) == [201, 409]


def test_batch_reports_one_face_under_two_ids(collection, orl):
    results = post_batch(collection, [("a", orl["s1"][0]), ("b", orl["s2"][0]), ("c", orl["s1"][0])])
    assert [result["also_matches"] and result["also_matches"]["person"] for result in results] == ["c", None, "a"]


def test_compreface_route_refuses_a_mismatch_in_its_error_format(server, collection, orl, astronaut):
    collection.enroll("s1", orl["s1"][0])
    headers, files = server.create_key_headers("enrol", collection.name), {"file": encode_image(astronaut)}
    response = server.http.post("/api/v1/recognition/faces?subject=s1", files=files, headers=headers)
    assert (response.status_code, response.json()["code"]) == (400, 36)
    assert "does not match" in response.json()["message"]
