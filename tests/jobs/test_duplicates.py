"""One person under many ids, as a placeholder photo in an import produces."""

import pytest

from mien.jobs.duplicates import select_pairs
from tests.support.images import enroll_people
from tests.support.servers import CollectionClient

PERSON_COUNT = 20


def count_matches(collection, orl):
    return sum(collection.get_match(orl[person][1]) == person for person in list(orl)[:PERSON_COUNT])


def get_thresholds(collection):
    details = collection.get_json()
    return details["threshold"], details["verify_threshold"]


@pytest.mark.parametrize(("id_count", "photo_count"), [(8, 1), (50, 1), (10, 10)])
def test_recognition_continues_when_one_person_has_many_ids(server, collection, orl, id_count, photo_count):
    enroll_people(collection, orl, PERSON_COUNT)
    expected_thresholds, expected_match_count = get_thresholds(collection), count_matches(collection, orl)
    duplicate_ids = {f"dup{index}": orl["s30"][index % photo_count] for index in range(id_count)}
    for person, photo in duplicate_ids.items():
        collection.enroll(person, photo)

    assert get_thresholds(collection) == pytest.approx(expected_thresholds, abs=0.02)
    assert count_matches(collection, orl) >= expected_match_count - 1 > 10
    assert collection.get_match(orl["s30"][1]) in duplicate_ids
    assert "left out as duplicates" in collection.get_json()["calibration"]["basis"]
    pairs = collection.run_job("duplicates")["result"]["pairs"]
    assert {pair[side] for pair in pairs for side in ("person", "other")} == duplicate_ids.keys()

    # A copy is calibrated in one pass, and the original was updated after each write.
    copy = CollectionClient(server.http, f"{collection.name}-copy")
    archive = server.http.get(f"{collection.admin_path}/export").content
    server.http.post(f"{copy.admin_path}/restore", content=archive).raise_for_status()
    assert get_thresholds(copy) == get_thresholds(collection)


def test_thresholds_are_unchanged_by_people_without_faces(server, collection, orl):
    enroll_people(collection, orl, 10, photos_per_person=3)
    expected = collection.get_json()
    for index in range(30):
        server.http.post(f"{collection.path}/people", json={"person": f"faceless{index}"}).raise_for_status()
    assert get_thresholds(collection) == (expected["threshold"], expected["verify_threshold"])
    assert collection.get_json()["calibration"] == expected["calibration"]


def test_select_pairs_lists_every_group_when_one_exceeds_limit():
    pairs = {(first, second): (0.0, first, second) for first in range(3) for second in range(first + 1, 50)}
    pairs |= {(100, 101): (0.5, 100, 101), (200, 201): (0.4, 200, 201)}
    assert select_pairs(pairs, 4) == [(0.0, 0, 1), (0.0, 0, 2), (0.4, 200, 201), (0.5, 100, 101)]
    assert {face for _, *faces in select_pairs(pairs, 51) for face in faces} == {*range(50), 100, 101, 200, 201}
    assert select_pairs(pairs, 1000) == sorted(pairs.values())
