import base64
import json
from uuid import UUID, uuid4

import httpx
import numpy as np
import pytest
from compreface import CompreFace
from PIL import Image

from mien.api.compreface.schemas import MATCH_SIMILARITY, compute_similarity
from tests.support.images import create_group_photo, encode_image, enroll_people

UNKNOWN_SUBJECTS = [{"subject": "unknown", "similarity": 0}]


def create_api_key(server, role, collection):
    return server.create_key_headers(role, collection)["Authorization"].removeprefix("Bearer ")


def create_compreface_client(server, role, collection):
    headers = {"x-api-key": create_api_key(server, role, collection)}
    return httpx.Client(base_url=f"{server.url}/api/v1/recognition", headers=headers, trust_env=False)


def build_file_field(photo):
    return {"file": ("photo.jpg", photo if isinstance(photo, bytes) else photo.read_bytes())}


def test_sdk_enrolls_recognizes_verifies_lists_renames_and_deletes(server, collection, orl, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sdk = CompreFace("http://127.0.0.1", str(server.port), {"limit": 0, "det_prob_threshold": 0.8, "status": "true"})
    service = sdk.init_face_recognition(create_api_key(server, "enrol", collection.name))
    faces, subjects = service.get_face_collection(), service.get_subjects()
    first_path, second_path, non_mated_path = (str(orl[person][0]) for person in ("s1", "s2", "s3"))

    first, second = faces.add(first_path, "e 1"), faces.add(orl["s2"][0].read_bytes(), "[test]")
    assert (first["subject"], UUID(first["image_id"]).int) == (
        "e 1",
        collection.get_json("/faces")["items"][0]["face_id"],
    )
    [face] = service.recognize(first_path, {"prediction_count": 2})["result"]
    assert [(subject["subject"], subject["similarity"] > MATCH_SIMILARITY) for subject in face["subjects"]] == [
        ("e 1", True)
    ]
    assert service.recognize(non_mated_path)["result"][0]["subjects"] == UNKNOWN_SUBJECTS
    mated_similarity, non_mated_similarity = (
        faces.verify(photo, first["image_id"])["result"][0]["similarity"] for photo in (first_path, second_path)
    )
    assert mated_similarity > MATCH_SIMILARITY > non_mated_similarity
    assert faces.list()["faces"] == [first, second]

    assert subjects.add("e-3") == {"subject": "e-3"}
    assert subjects.add("e-3")["code"] == 43
    assert subjects.update("e 1", "e-1") == {"updated": True}
    assert subjects.list() == {"subjects": ["[test]", "e-1", "e-3"]}
    assert subjects.update("e-1", "e-3") == {"updated": True}
    assert service.recognize(first_path)["result"][0]["subjects"][0]["subject"] == "e-3"

    for delete_all_result in (subjects.delete_all(), faces.delete_all("")):
        assert "Name a subject" in delete_all_result["message"]
    assert faces.delete(second["image_id"]) == second
    assert faces.delete_all("e-3") == {"deleted": 1}
    assert subjects.list() == {"subjects": ["[test]"]}
    assert subjects.delete("[test]") == {"subject": "[test]"}
    assert collection.get_json()["people"] == 0


def test_compreface_routes_serve_double_take_requests(server, collection, orl):
    with create_compreface_client(server, "enrol", collection.name) as http:

        def post_recognize(photo):
            return http.post(
                "/recognize?face_plugins=undefined&det_prob_threshold=0.8&limit=", files=build_file_field(photo)
            )

        assert post_recognize(orl["s1"][0]).json()["result"][0]["subjects"] == UNKNOWN_SUBJECTS
        assert http.post("/faces?subject=e-1", files=build_file_field(orl["s1"][0])).status_code == 201
        group_photo = create_group_photo([orl["s1"][0], orl["s2"][0]])
        left, right = sorted(post_recognize(group_photo).json()["result"], key=lambda face: face["box"]["x_min"])
        assert (left["subjects"][0]["subject"], right["subjects"]) == ("e-1", UNKNOWN_SUBJECTS)
        assert left["box"]["x_min"] < left["box"]["x_max"] < 300 < right["box"]["x_min"]
        no_face_response = post_recognize(encode_image(Image.new("L", (200, 200))))
        assert (no_face_response.status_code, no_face_response.json()["code"]) == (400, 28)
        assert http.post("/faces?subject=e-2", files=build_file_field(group_photo)).json()["code"] == 31
        assert [http.delete("/faces?subject=e-1").json()["deleted"] for _ in range(2)] == [1, 0]
        assert http.delete("/faces?subject=nobody").json() == {"deleted": 0}


def test_similarity_distinguishes_person_named_unknown_from_non_match(server, collection, orl):
    collection.enroll("unknown", orl["s1"][0])
    with create_compreface_client(server, "enrol", collection.name) as http:
        mated, non_mated = (
            http.post("/recognize", files=build_file_field(orl[person][0])).json()["result"][0]["subjects"]
            for person in ("s1", "s2")
        )
    assert (mated[0]["subject"], mated[0]["similarity"] >= MATCH_SIMILARITY) == ("unknown", True)
    assert non_mated == UNKNOWN_SUBJECTS


def test_add_example_requires_one_subject_in_query_or_form(server, collection, orl):
    with create_compreface_client(server, "enrol", collection.name) as http:

        def post_example(query, **form):
            return http.post(f"/faces{query}", files=build_file_field(orl["s1"][0]), data=form).json()

        assert [post_example(query, subject="é 1")["subject"] for query in ("", "?subject=", "?subject=é 1")] == [
            "é 1"
        ] * 3
        failures = [post_example(""), post_example("", subject="a/b"), post_example("?subject=e-2", subject="e-3")]
        assert [failure["code"] for failure in failures] == [36] * 3
    assert collection.get_json()["people"] == 1


def test_compreface_routes_accept_trailing_slash(server, collection, orl):
    files = build_file_field(orl["s1"][0])
    with create_compreface_client(server, "enrol", collection.name) as http:
        response = http.post("/faces/?subject=e-1", files=files)
        assert (response.status_code, http.get("/faces/").json()["faces"]) == (201, [response.json()])
        assert http.post("/recognize/", files=files).json()["result"][0]["subjects"][0]["subject"] == "e-1"
        assert http.get(f"/faces/{response.json()['image_id']}/img/").headers["content-type"] == "image/jpeg"
        assert [http.delete(path).json()["code"] for path in ("/faces/", "/subjects/")] == [36, 36]
        assert http.get("/subjects/").json() == {"subjects": ["e-1"]}
    with create_compreface_client(server, "identify", collection.name) as http:
        assert http.get("/subjects/").status_code == 403


def test_delete_faces_of_subject_erases_id_and_metadata(server, collection, orl):
    for photo in orl["s1"][:2]:
        collection.enroll("e-1", photo, metadata='{"team": "stores"}')
    with create_compreface_client(server, "enrol", collection.name) as http:
        assert http.delete("/faces?subject=e-1").json() == {"deleted": 2}
        assert collection.get_json("/people")["items"] == []
        assert http.post("/faces?subject=e-1", files=build_file_field(orl["s1"][0])).status_code == 201
    assert collection.get_json("/people/e-1")["metadata"] == {}


def test_compreface_routes_ignore_unknown_fields(server, collection, orl):
    with create_compreface_client(server, "enrol", collection.name) as http:
        response = http.post(
            "/faces?subject=e-1&status=true", files=build_file_field(orl["s1"][0]), data={"status": "true"}
        )
    assert response.status_code == 201


def test_base64_body_is_rejected_when_it_has_too_many_values(server, collection, orl):
    body = {"file": base64.b64encode(orl["s1"][0].read_bytes()).decode(), "padding": [[]] * 50_000}
    with create_compreface_client(server, "enrol", collection.name) as http:
        assert http.post("/recognize", json=body).json()["code"] == 36


@pytest.mark.parametrize(
    "encode_body",
    [
        lambda data: json.dumps({"limit": 0, "file": "data:image/png;base64," + base64.b64encode(data).decode()}),
        lambda data: json.dumps({"file": base64.encodebytes(data).decode()}).replace("/", r"\/"),
        lambda data: json.dumps({"file": base64.b64encode(data).decode()}).replace("+", r"\u002b"),
    ],
    ids=["data URL", "short escapes", "unicode escapes"],
)
def test_large_base64_body_decodes_to_same_bytes(server, collection, orl, encode_body):
    # 0xfb 0xef 0xbe is `++++` in base64, and 0xff three times is `////`, which encoders escape.
    noise = np.random.default_rng(0).bytes(2**19)
    photo = orl["s1"][0].read_bytes() + noise + b"\xfb\xef\xbe" * 2**17 + b"\xff" * 2**19
    with create_compreface_client(server, "enrol", collection.name) as http:
        response = http.post(
            "/faces?subject=e-1", content=encode_body(photo), headers={"content-type": "application/json"}
        )
    assert response.status_code == 201
    assert collection.enroll("e-1", photo)["created"] is False  # The digest is the same.


def test_unscoped_key_selects_default_collection(server, collection):
    with create_compreface_client(server, "enrol", None) as http:
        http.post("/subjects", json={"subject": collection.name}).raise_for_status()
    assert server.http.delete(f"/v1/collections/default/people/{collection.name}").status_code == 204


def test_non_match_is_redacted_for_identify_key(server, collection, orl):
    face = UUID(int=collection.enroll("e-1", orl["s1"][0])["face_id"])
    with create_compreface_client(server, "identify", collection.name) as http:
        [verification] = http.post(f"/faces/{face}/verify", files=build_file_field(orl["s2"][0])).json()["result"]
        [recognition] = http.post("/recognize?prediction_count=9", files=build_file_field(orl["s2"][0])).json()[
            "result"
        ]
        assert (verification["subject"], verification["similarity"]) == (None, 0)
        assert recognition["subjects"] == UNKNOWN_SUBJECTS
        assert (http.get("/subjects").status_code, http.get(f"/faces/{face}/img").status_code) == (403, 403)


def test_faces_are_paginated_fetched_and_deleted_by_id(server, collection, orl):
    enroll_people(collection, orl, 3)
    with create_compreface_client(server, "enrol", collection.name) as http:
        page = http.get("/faces?page=1&size=2").json()
        assert (page["total_pages"], page["total_elements"], page["faces"][0]["subject"]) == (2, 3, "s3")
        assert http.get("/faces?subject=s3").json()["faces"] == page["faces"]
        image_id = page["faces"][0]["image_id"]
        assert http.get(f"/faces/{image_id}/img").headers["content-type"] == "image/jpeg"
        assert http.post("/faces/delete", json=[image_id, str(uuid4())]).json() == page["faces"]
        assert [http.delete(f"/faces/{missing_id}").status_code for missing_id in (image_id, uuid4())] == [404, 404]


def test_compreface_routes_accept_base64_and_return_400_for_malformed_body(server, collection, orl):
    with create_compreface_client(server, "enrol", collection.name) as http:
        photo = base64.b64encode(orl["s1"][0].read_bytes()).decode()
        assert http.post("/faces?subject=e-1", json={"file": photo}).status_code == 201
        bodies = [{"json": body} for body in ([], {}, {"file": 1}, {"file": "é"}, {"file": ""})]
        malformed_multipart = {"content": b"x", "headers": {"content-type": "multipart/form-data; boundary=b"}}
        for body in (*bodies, {}, {"data": {"file": "x"}}, malformed_multipart):
            response = http.post("/recognize", **body)
            assert (response.status_code, list(response.json())) == (400, ["code", "message"]), body


def test_similarity_equals_double_take_match_cutoff_at_threshold():
    assert [compute_similarity(distance, 0.7) for distance in (0, 0.7, 0.700001)] == [1, 0.6, 0.59]
    assert (compute_similarity(0, 0), compute_similarity(0.1, 0)) == (1, 0)


def test_verify_compares_every_face(server, collection, orl):
    face = UUID(int=collection.enroll("e-1", orl["s1"][0])["face_id"])
    files = {"file": create_group_photo([orl["s2"][0], orl["s1"][0]])}
    with create_compreface_client(server, "identify", collection.name) as http:
        results = http.post(f"/faces/{face}/verify", files=files).json()["result"]
        assert len(http.post(f"/faces/{face}/verify?limit=1", files=files).json()["result"]) == 1
    results.sort(key=lambda result: result["box"]["x_min"])
    assert [result["similarity"] >= 0.6 for result in results] == [False, True]
