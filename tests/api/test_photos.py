import json

import pytest
from PIL import Image, ImageFilter
from skimage import data

from mien.vision.quality import REJECTION_MESSAGES
from tests.support.images import create_group_photo, encode_image, enroll_people


def test_identify_and_verify_match_enrolled_person(parametrized_server, astronaut, orl):
    collection = enroll_people(parametrized_server.create_collection(), orl, 3)
    enrolled = collection.enroll("e-1042", encode_image(astronaut), metadata=json.dumps({"team": "stores"}))
    probe = encode_image(astronaut.rotate(6).resize((400, 400)))

    identification = collection.identify(probe)
    (face,) = identification["faces"]
    assert (identification["engine"], identification["model"], face["match"]) == ("mslbp", 1, "e-1042")
    assert face["candidates"][0]["face_id"] == enrolled["face_id"]
    assert face["candidates"][0]["distance"] <= identification["threshold"] < face["candidates"][1]["distance"]
    assert collection.post_image("verify", probe, person="e-1042").json()["match"] is True
    assert collection.post_image("verify", probe, person="s1").json()["match"] is False
    assert collection.get_json("/people/e-1042")["metadata"] == {"team": "stores"}


@pytest.mark.parametrize("person_count", [0, 1, 20])
def test_identify_returns_no_match_for_non_mated_probes(server, orl, astronaut, person_count):
    collection = enroll_people(server.create_collection(), orl, person_count)
    non_mated_probes = [encode_image(astronaut), *(orl[f"s{index}"][0] for index in range(31, 41))]
    assert [collection.get_match(photo) for photo in non_mated_probes] == [None] * 11


def test_photo_routes_report_no_face_for_blank_image(server, orl):
    collection, blank_photo = (
        enroll_people(server.create_collection(), orl, 1),
        encode_image(Image.new("L", (300, 300), 128)),
    )
    assert collection.identify(blank_photo)["faces"] == []
    for action in ("enroll", "verify"):
        response = collection.post_image(action, blank_photo, person="s1")
        assert (response.status_code, response.json()["code"]) == (422, "no_face")


@pytest.mark.parametrize("image_name", ["coffee", "chelsea", "brick", "rocket"])
def test_identify_never_matches_non_face_image(server, orl, image_name):
    collection = enroll_people(server.create_collection(), orl, 2)
    server.http.patch(collection.path, json={"threshold": 100}).raise_for_status()
    photo = encode_image(Image.fromarray(getattr(data, image_name)()))
    assert not any(face["match"] for face in collection.identify(photo, max_faces=10)["faces"])
    # `cropped` bypasses detection, so there is always a face, and only its rejection prevents a match.
    (face,) = collection.identify(photo, cropped=True)["faces"]
    assert face["candidates"][0]["distance"] < 100
    assert face["match"] is None
    assert face["reason"] in REJECTION_MESSAGES


def test_poor_quality_face_is_rejected_and_never_matched(server, astronaut):
    collection = server.create_collection()
    collection.enroll("e-1042", encode_image(astronaut))
    server.http.patch(collection.path, json={"threshold": 100}).raise_for_status()
    blurred = encode_image(astronaut.filter(ImageFilter.GaussianBlur(3)))
    problem = collection.post_image("enroll", blurred, person="e-1042").json()
    (face,) = collection.identify(blurred)["faces"]
    assert (problem["code"], problem["reason"]) == ("poor_quality", face["reason"])
    assert face["match"] is None
    assert face["candidates"]
    assert collection.post_image("verify", blurred, person="e-1042").json()["match"] is False


def test_candidates_list_each_person_once_with_nearest_face(parametrized_server, orl):
    collection = enroll_people(parametrized_server.create_collection(), orl, 6)
    faces = [collection.enroll("s1", photo, force=True)["face_id"] for photo in orl["s1"][1:7]]
    candidates = collection.identify(orl["s1"][3])["faces"][0]["candidates"]
    assert len({candidate["person"] for candidate in candidates}) == 5
    assert (candidates[0]["person"], candidates[0]["face_id"]) == ("s1", faces[2])
    assert candidates == sorted(candidates, key=lambda candidate: candidate["distance"])


def test_identify_matches_only_enrolled_people_in_group_photo(server, orl):
    collection = enroll_people(server.create_collection(), orl, 2)
    faces = collection.identify(
        create_group_photo([orl[person][0] for person in ("s31", "s1", "s32", "s2", "s34")]), max_faces=10
    )["faces"]
    faces.sort(key=lambda face: face["box"]["x"])
    assert [face["match"] for face in faces] == [None, "s1", None, "s2", None]


def test_identify_counts_faces_beyond_max_faces(server, orl):
    collection, pair = server.create_collection(), create_group_photo([orl["s1"][0], orl["s2"][0]])
    results = [collection.identify(photo) for photo in (orl["s1"][0], pair)] + [collection.identify(pair, max_faces=5)]
    assert [(len(result["faces"]), result["face_count"]) for result in results] == [(1, 1), (1, 2), (2, 2)]


def test_identify_matches_each_person_at_most_once_per_photo(server, orl):
    collection = enroll_people(server.create_collection(), orl, 2)
    faces = collection.identify(create_group_photo([orl["s2"][0]] * 2), max_faces=2)["faces"]
    assert {(face["match"], face["reason"]) for face in faces} == {("s2", None), (None, "already_named")}


def test_enroll_requires_box_when_photo_has_multiple_faces(server, orl):
    collection, photo = server.create_collection(), create_group_photo([orl["s1"][0], orl["s2"][0]])
    problem = collection.post_image("enroll", photo, person="s2")
    assert (problem.status_code, problem.json()["code"]) == (422, "multiple_faces")
    assert collection.get_json()["people"] == 0
    right_box = max(problem.json()["boxes"], key=lambda box: box["x"])
    collection.enroll("s2", photo, box="{x},{y},{width},{height}".format(**right_box))
    assert (collection.get_match(orl["s2"][0]), collection.get_match(orl["s1"][0])) == ("s2", None)


def test_enroll_many_stores_valid_photos_and_reports_errors(parametrized_server, orl):
    collection, face = parametrized_server.create_collection(), orl["s1"][0].read_bytes()
    photos = [face, b"", create_group_photo([orl["s3"][0], orl["s2"][0], orl["s4"][0]]), face]
    entries = [{"person": "s1"}, {"person": "empty-file"}, {"person": "s2", "metadata": {"desk": 4}}, {"person": "s1"}]

    def post_batch(entries):
        files, form = (
            [("image", ("photo", photo)) for photo in photos],
            {"people": json.dumps(entries), "pick": "central"},
        )
        return parametrized_server.http.post(f"{collection.path}/enroll-many", files=files, data=form)

    assert post_batch(entries[:3]).status_code == 422
    results = post_batch(entries).json()["results"]
    assert [result.get("created", result.get("code")) for result in results] == [True, "unreadable_image", True, False]
    assert (collection.get_json()["people"], collection.get_json()["faces"]) == (2, 2)
    assert (collection.get_match(orl["s2"][0]), collection.get_json("/people/s2")["metadata"]) == ("s2", {"desk": 4})


def test_enroll_stores_new_photo_and_ignores_duplicate_photo(parametrized_server, orl):
    collection = parametrized_server.create_collection()
    responses = [collection.post_image("enroll", orl["s1"][index], person="s1") for index in (0, 1, 0)]
    assert [response.status_code for response in responses] == [201, 201, 200]
    assert responses[2].json()["face_id"] == responses[0].json()["face_id"]
    assert collection.get_json("/people/s1")["faces"] == collection.get_json()["faces"] == 2


def test_enroll_reports_match_with_another_person(server, orl):
    collection = enroll_people(server.create_collection(), orl, 3)
    assert collection.enroll("duplicate", orl["s2"][0])["also_matches"]["person"] == "s2"
    assert collection.enroll("s30", orl["s30"][0])["also_matches"] is None


@pytest.mark.parametrize(
    ("photo", "form", "expected_status", "expected_code", "expected_detail"),
    [
        (b"", {}, 422, "unreadable_image", "empty"),
        (b"<!doctype html>", {}, 422, "unreadable_image", "not an image"),
        (encode_image(Image.new("1", (12_000, 12_000)), "PNG"), {}, 413, "image_too_large", "megapixels"),
        (bytes(26 << 20), {}, 413, "image_too_large", "25 MB"),
        (None, {"person": ".."}, 422, "invalid_request", "person"),
        (None, {"person": "a\0b"}, 422, "invalid_request", "person"),
        (None, {"metadata": "[1]"}, 422, "invalid_request", "metadata"),
        (None, {"metadata": '{"a": NaN}'}, 422, "invalid_request", "NaN"),
        (None, {"metadata": "[" * 100_000}, 422, "invalid_request", "metadata"),
        (None, {"box": "1,2,3"}, 422, "invalid_request", "x,y,width,height"),
        (None, {"box": "1,2,0,0"}, 422, "invalid_request", "x,y,width,height"),
        (None, {"cropped": "perhaps"}, 422, "invalid_request", "cropped"),
    ],
    ids=range(12),
)
def test_enroll_reports_cause_and_stores_nothing_for_invalid_input(
    server, orl, photo, form, expected_status, expected_code, expected_detail
):
    collection = server.create_collection()
    response = collection.post_image("enroll", orl["s1"][0] if photo is None else photo, **{"person": "s1", **form})
    assert (response.status_code, response.json()["code"]) == (expected_status, expected_code)
    assert response.headers["content-type"] == "application/problem+json"
    assert expected_detail in response.json()["detail"]
    assert collection.get_json()["people"] == 0


@pytest.mark.parametrize(
    "content_type", ["application/json", "multipart/form-data", "multipart/form-data; boundary=x", "image/jpeg"]
)
@pytest.mark.parametrize("path", ["/v1/collections", "/v1/collections/default/identify"])
def test_route_returns_problem_document_for_malformed_body(server, path, content_type):
    response = server.http.post(path, content=b"\xff\xd8\0\x80{", headers={"content-type": content_type})
    assert (response.status_code // 100, response.json()["code"]) == (4, "invalid_request")


def test_body_size_limit_applies_to_chunked_body(server):
    part_header = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    headers = {"content-type": "multipart/form-data; boundary=x"}
    response = server.http.post(
        "/v1/collections/default/identify", content=iter([part_header, *[bytes(1 << 20)] * 26]), headers=headers
    )
    assert (response.status_code, response.json()["code"]) == (413, "image_too_large")
