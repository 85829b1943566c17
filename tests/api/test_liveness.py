"""Passive liveness on the collection routes, with a generated network."""

import io

import pytest
from PIL import Image

from tests.support.images import encode_image
from tests.support.liveness import SCREEN_COLOR, create_camera_frame


@pytest.fixture
def live_frame(orl):
    return create_camera_frame(orl["s1"][0])


@pytest.fixture
def attack_frame(orl):
    return create_camera_frame(orl["s1"][0], SCREEN_COLOR)


@pytest.fixture
def door(liveness_server, orl):
    collection = liveness_server.create_collection(require_liveness=True)
    collection.enroll("s1", orl["s1"][0])  # An ID photo, which no liveness check would pass.
    return collection


def test_liveness_is_checked_only_on_request(liveness_server, live_frame, attack_frame):
    collection = liveness_server.create_collection()
    collection.enroll("s1", live_frame)
    [unchecked] = collection.identify(attack_frame)["faces"]
    [attack] = collection.identify(attack_frame, liveness=True)["faces"]
    [live] = collection.identify(live_frame, liveness=True)["faces"]
    assert (unchecked["match"], unchecked["liveness"]) == ("s1", None)
    assert (attack["match"], attack["reason"], attack["liveness"]["is_live"]) == (None, "presentation_attack", False)
    assert (live["match"], live["reason"], live["liveness"]["is_live"]) == ("s1", None, True)
    assert attack["liveness"]["score"] < 0.5 < live["liveness"]["score"]


def test_identify_key_cannot_waive_required_liveness(liveness_server, door, live_frame, attack_frame):
    headers = liveness_server.create_key_headers("identify", door.name)
    [face] = door.identify(attack_frame, headers=headers, liveness=False)["faces"]
    assert (face["match"], face["reason"], face["candidates"]) == (None, "presentation_attack", [])
    verification = door.post_image("verify", attack_frame, headers, person="s1", liveness=False).json()
    assert (verification["match"], verification["reason"]) == (False, "presentation_attack")
    assert door.post_image("verify", live_frame, headers, person="s1").json()["match"]
    assert door.http.patch(door.path, json={"require_liveness": False}, headers=headers).status_code == 403
    for action, form in (("identify", {}), ("verify", {"person": "s1"})):
        response = door.post_image(action, attack_frame, headers, cropped=True, **form)
        assert response.status_code == 422 and "cropped=true" in response.json()["detail"]


def test_compreface_routes_require_liveness(liveness_server, door, live_frame, attack_frame):
    headers = liveness_server.create_key_headers("enrol", door.name)
    [example] = door.http.get("/api/v1/recognition/faces", headers=headers).json()["faces"]

    def post_frame(route, frame):
        return door.http.post(f"/api/v1/recognition/{route}", files={"file": frame}, headers=headers).json()["result"][
            0
        ]

    assert post_frame("recognize", live_frame)["subjects"][0]["subject"] == "s1"
    assert post_frame("recognize", attack_frame)["subjects"] == [{"subject": "unknown", "similarity": 0}]
    assert post_frame(f"faces/{example['image_id']}/verify", live_frame)["similarity"] > 0.6
    assert post_frame(f"faces/{example['image_id']}/verify", attack_frame)["similarity"] == 0


def test_face_that_cannot_be_checked_has_a_reason_and_no_match(door, orl, live_frame):
    gray_frame = Image.open(io.BytesIO(live_frame)).convert("L")
    for reason, frame in (
        ("too_close", create_camera_frame(orl["s1"][0], size=(200, 240))),
        ("too_small", create_camera_frame(orl["s1"][0], scale=0.42, size=(160, 120))),
        ("no_color", encode_image(gray_frame)),
        ("no_color", encode_image(gray_frame.convert("RGB"), "PNG")),
    ):
        [face] = door.identify(frame)["faces"]
        assert (face["match"], face["reason"]) == (None, reason)
        assert face["liveness"] == {"score": None, "is_live": False, "reason": reason}


def test_missing_network_is_an_error(collection, live_frame):
    collection.enroll("s1", live_frame)
    collection.http.patch(collection.path, json={"require_liveness": True}).raise_for_status()
    problem = collection.post_image("identify", live_frame).json()
    assert (problem["status"], problem["code"]) == (503, "model_unavailable")
    assert "MiniFASNetV2.onnx" in problem["detail"] and "MIEN_MODEL_DIR" in problem["detail"]


def test_enrollment_refuses_an_attack_on_request(door, live_frame, attack_frame):
    problem = door.post_image("enroll", attack_frame, person="new", liveness=True).json()
    assert (problem["code"], problem["reason"]) == ("poor_quality", "presentation_attack")
    assert door.get_json()["people"] == 1
    assert door.enroll("new", live_frame, liveness=True)["liveness"]["is_live"]


def test_threshold_applies_and_survives_a_restore(door, live_frame):
    settings = {"require_liveness": True, "liveness_threshold": 0.9, "liveness_classifier": "A" * 1894 + "=="}
    door.http.patch(door.path, json=settings).raise_for_status()
    [face] = door.identify(live_frame)["faces"]
    assert face["liveness"]["score"] == pytest.approx(0.75, abs=0.01)  # Zero weights give a probability of 0.5.
    assert face["reason"] == "presentation_attack"
    archive = door.http.get(f"{door.admin_path}/export").content
    restored = door.http.post(f"{door.admin_path}-copy/restore", content=archive).json()
    assert {name: restored[name] for name in settings} == settings
