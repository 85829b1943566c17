import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks import synthetic
from tests.support.images import enroll_people
from tests.support.servers import CollectionClient, Server, wait_until


def list_model_ids(collection):
    return [model["id"] for model in collection.http.get(f"{collection.admin_path}/models").json()["items"]]


def test_retrain_to_every_engine_and_rollback_succeed_under_traffic(parametrized_server, orl):
    collection, is_finished = (
        enroll_people(parametrized_server.create_collection(), orl, 12, photos_per_person=2),
        threading.Event(),
    )
    pending_enrollments = [(person, photo) for person in list(orl)[12:] for photo in orl[person]]

    def get_top_candidate(photo):
        return collection.identify(photo)["faces"][0]["candidates"][0]

    def search_until_finished():
        while not is_finished.wait(0.05):
            assert get_top_candidate(orl["s2"][0])["person"] == "s2"

    def enroll_until_finished():
        face_ids = {}
        while pending_enrollments and not is_finished.wait(0.3):
            person, photo = pending_enrollments.pop()
            if (response := collection.post_image("enroll", photo, person=person, force=True)).status_code != 422:
                face_ids[photo] = response.raise_for_status().json()["face_id"]
                assert get_top_candidate(photo)["face_id"] == face_ids[photo]
        return face_ids

    with ThreadPoolExecutor() as executor:
        search_future, enrollment_future = (
            executor.submit(search_until_finished),
            executor.submit(enroll_until_finished),
        )
        try:
            for model, engine in enumerate(("mslbp-paper", "1dlbp", "mslbp"), 2):
                job = collection.run_job("retrain", engine=engine)
                assert (job["state"], job["error"], job["result"]["activated"]) == ("succeeded", None, True)
                identification = collection.identify(orl["s1"][0])
                assert (identification["engine"], identification["model"], identification["faces"][0]["match"]) == (
                    engine,
                    model,
                    "s1",
                )
            assert collection.run_job("models/1/activate")["state"] == "succeeded"
        finally:
            is_finished.set()
    search_future.result()
    face_ids = enrollment_future.result()
    assert (collection.get_json()["model"], collection.get_json()["faces"], list_model_ids(collection)) == (
        1,
        24 + len(face_ids),
        [4, 3, 2, 1],
    )
    assert {photo: get_top_candidate(photo)["face_id"] for photo in face_ids} == face_ids


def test_retrain_accepts_one_photo_per_person_and_rejects_concurrent_job(server, orl):
    collection = enroll_people(server.create_collection(), orl, 8)
    first, second = (server.http.post(f"{collection.admin_path}/retrain") for _ in range(2))
    assert (first.status_code, second.status_code) == (202, 409)
    comparison = collection.wait_for_job(first.json())["result"]["comparison"]
    assert (comparison["people"], comparison["active"]["model"]) == (2, 1)
    assert comparison["synthetic_probes"] == comparison["probes"] > 0


def test_worse_model_is_stored_but_not_activated_unless_forced(server, orl):
    collection = enroll_people(server.create_collection(), orl, 20, photos_per_person=3)
    collection.run_job("retrain", engine="mslbp-paper")
    degraded_parameters = {"regions": 1, "variance": 0.5}
    result = collection.run_job("retrain", **degraded_parameters)["result"]
    assert (result["activated"], result["comparison"]["worse"]) == (False, True)
    assert (collection.get_json()["model"], list_model_ids(collection)) == (2, [3, 2, 1])
    assert collection.run_job("retrain", force=True, **degraded_parameters)["result"]["activated"]
    assert collection.get_json()["model"] == 4

    assert [server.http.delete(f"{collection.admin_path}/models/{model}").status_code for model in (4, 3)] == [409, 204]
    assert list_model_ids(collection) == [4, 2, 1]


@pytest.mark.parametrize(
    ("person_count", "request_body", "expected_code", "expected_detail"),
    [
        (2, {}, "not_enough_data", "at least 4 people"),
        (3, {"engine": "mslbp-paper"}, "not_enough_data", "at least 4 people"),
        (0, {"engine": "1dlbp", "starter": True}, "invalid_request", "no starter"),
        (0, {"radius": 3}, "invalid_request", "radius"),
        (0, {"engine": "neural"}, "model_missing", ".onnx"),
    ],
)
def test_retrain_reports_cause_when_request_cannot_run(
    server, orl, person_count, request_body, expected_code, expected_detail
):
    collection = enroll_people(server.create_collection(), orl, person_count)
    problem = server.http.post(f"{collection.admin_path}/retrain", json=request_body).json()
    assert problem["code"] == expected_code
    assert expected_detail in problem["detail"]


def test_fixed_threshold_applies_only_to_its_model(server, orl):
    collection = enroll_people(server.create_collection(), orl, 6)
    server.http.patch(collection.path, json={"threshold": 5}).raise_for_status()
    assert (
        "fixed threshold of model 1 does not apply" in collection.run_job("retrain", engine="1dlbp")["result"]["reason"]
    )
    assert collection.get_json()["threshold"] < 1
    collection.run_job("models/1/activate")
    assert collection.get_json()["threshold"] == 5


def test_retrain_fails_when_its_model_is_deleted_during_encoding(tmp_path, orl):
    with Server(tmp_path / "data") as server:
        collection = enroll_people(CollectionClient(server.http), orl, 8)
        with server.open_database() as database:
            templates = np.random.default_rng(0).integers(100, 156, (1000, 256), np.uint8)
            synthetic.insert_people(database, "default", 5000, templates)
        job = server.http.post(f"{collection.admin_path}/retrain", json={"starter": True}).json()
        wait_until(lambda: server.http.delete(f"{collection.admin_path}/models/2").status_code == 204)
        job = collection.wait_for_job(job)
        assert (job["state"], job["error"]) == ("failed", "Model 2 was deleted.")
        assert (collection.get_json()["model"], list_model_ids(collection)) == (1, [1])
