import re

import pytest

from tests.support.images import enroll_people
from tests.support.servers import CollectionClient


def test_collections_are_isolated(parametrized_server, orl):
    first, second = (
        enroll_people(parametrized_server.create_collection(), orl, 1),
        parametrized_server.create_collection(),
    )
    assert (first.get_match(orl["s1"][0]), second.get_match(orl["s1"][0])) == ("s1", None)
    assert parametrized_server.http.post("/v1/collections", json={"name": first.name}).status_code == 409
    listed_names = {item["name"] for item in parametrized_server.http.get("/v1/collections?limit=1000").json()["items"]}
    assert {"default", first.name, second.name} <= listed_names


def test_delete_collection_requires_confirmation_when_it_has_people(parametrized_server, orl):
    collection, http = enroll_people(parametrized_server.create_collection(), orl, 1), parametrized_server.http
    key_headers = parametrized_server.create_key_headers("identify", collection.name)
    for path in ("", "?confirm=true", "/people/.."):
        assert http.delete(collection.path + path).status_code == 409
    assert http.delete(f"{collection.path}?confirm={collection.name}").status_code == 204
    assert http.get(collection.path).status_code == 404

    recreated = parametrized_server.create_collection(collection.name)
    assert recreated.identify(orl["s1"][0])["faces"][0]["candidates"] == []
    assert http.get(recreated.path, headers=key_headers).status_code == 401


def test_threshold_follows_target_rate_unless_fixed(parametrized_server, orl):
    collection = enroll_people(parametrized_server.create_collection(), orl, 3)

    def patch_collection(**fields):
        return parametrized_server.http.patch(collection.path, json=fields).raise_for_status().json()

    defaults = collection.get_json()
    assert (defaults["target_fpir"], defaults["calibration"]["expected_fpir"]) == (0.01, None)
    strict = patch_collection(target_fpir=0.0001, target_fmr=0.00001)
    assert strict["threshold"] < defaults["threshold"]
    assert strict["verify_threshold"] < defaults["verify_threshold"]
    assert patch_collection(threshold=0.001)["calibration"]["method"] == "fixed"
    assert collection.identify(orl["s1"][1])["threshold"] == 0.001
    assert patch_collection(threshold=None)["threshold"] == strict["threshold"]
    assert parametrized_server.http.patch(collection.path, json={"treshold": 1}).status_code == 422


def test_calibration_estimates_error_rates_when_gallery_is_large_enough(server, orl):
    collection = enroll_people(server.create_collection(), orl, 30, photos_per_person=2)
    calibration = collection.get_json()["calibration"]
    assert calibration["sample"] == 30
    assert 0 < calibration["expected_fpir"] <= 0.011

    # Each enrolled photo's nearest face is itself, so measure the misses in a gallery of first photos.
    reference = enroll_people(server.create_collection(), orl, 30)
    measured_fnir = sum(reference.get_match(orl[person][1]) != person for person in list(orl)[:30]) / 30
    assert measured_fnir > 0
    assert calibration["expected_fnir"] == pytest.approx(measured_fnir, abs=0.07)

    for fixed_threshold, expected_fnir in ((0.001, 1), (100, 0)):
        server.http.patch(collection.path, json={"threshold": fixed_threshold}).raise_for_status()
        assert collection.get_json()["calibration"]["expected_fnir"] == expected_fnir


def test_default_collection_is_recreated_empty_after_deletion(server):
    server.http.post("/v1/collections/default/people", json={"person": "deleted-with-default"}).raise_for_status()
    server.http.delete("/v1/collections/default?confirm=default").raise_for_status()
    assert CollectionClient(server.http).get_json()["people"] == 0


def test_api_docs_load_only_local_assets(server):
    links = re.findall(r'(?:src|href)="([^"]+)"', server.http.get("/docs").text)
    assert len(links) >= 2
    assert all(link.startswith("/") and server.http.get(link).is_success for link in links)
