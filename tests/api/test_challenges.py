"""Active liveness. A head is an ORL photo on a relief with a nose, and an attack is the photo on paper."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import pytest
from PIL import Image, ImageFilter
from sqlalchemy import insert, update

from mien.store import collections
from mien.store.challenges import MAX_OPEN_CHALLENGE_COUNT
from mien.store.tables import challenges
from mien.vision import BoundingBox
from tests.support.degradations import crop_forehead, paste_forehead
from tests.support.head_turns import create_bend, record_turns
from tests.support.id_cards import create_card
from tests.support.images import encode_image
from tests.support.videos import encode_video

BLANK_FRAME = Image.new("RGB", (320, 320))


def issue_challenge(collection, headers=None, **body):
    response = collection.http.post(f"{collection.path}/challenges", json=body or None, headers=headers)
    assert response.status_code == 201, response.text
    return response.json()


def post_answer(collection, challenge, frames, headers=None, files=(), **form):
    files = [*(("image", encode_image(frame)) for frame in frames), *files]
    return collection.http.post(
        f"{collection.path}/challenges/{challenge['id']}", files=files, data=form, headers=headers
    )


def answer_new_challenge(collection, record_frames, **options):
    """`record_frames` takes the steps."""
    challenge = issue_challenge(collection)
    return post_answer(collection, challenge, record_frames(challenge["steps"]), **options).raise_for_status().json()


@pytest.fixture(scope="module")
def door(server, orl):
    collection = server.create_collection(record_searches=True)
    for person in ("s5", "s9"):
        collection.enroll(person, orl[person][0])
    return collection


def test_live_person_is_identified_from_a_video(server, door, orl):
    challenge = issue_challenge(door, headers := server.create_key_headers("identify", door.name))
    video = encode_video(record_turns(orl["s5"][4], challenge["steps"]))
    result = post_answer(door, challenge, [], headers, [("video", video)]).json()
    assert (result["is_live"], result["match"], result["reason"]) == (True, "s5", None)
    assert result["observed_steps"] == challenge["steps"]
    assert "challenge" in [event["source"] for event in door.get_json("/events?person=s5")["items"]]


@pytest.mark.parametrize(("person", "expected_match"), [("s5", "s5"), ("s9", None)])
def test_person_and_reference_are_verified(door, orl, person, expected_match):
    files = [("reference", create_card(Image.open(orl[person][0]), 2.2))]
    result = answer_new_challenge(door, lambda steps: record_turns(orl["s5"][4], steps), person=person, files=files)
    assert (result["is_live"], result["match"]) == (True, expected_match)
    assert result["comparison"]["match"] == (person == "s5")


@pytest.mark.parametrize(
    "change_steps",
    [
        lambda steps: [*steps[:-1], "left" if steps[-1] == "right" else "right"],
        lambda steps: steps[:-1],
        lambda steps: ["left", *steps],
    ],
    ids=["other side", "missing turn", "extra turn"],
)
def test_other_sequence_is_refused(door, orl, change_steps):
    result = answer_new_challenge(door, lambda steps: record_turns(orl["s5"][4], change_steps(steps)))
    assert (result["is_live"], result["match"], result["reason"]) == (False, None, "wrong_turns")


@pytest.mark.parametrize(
    "surface",
    [create_bend(), create_bend(0.35), create_bend(0.3, np.pi / 2), create_bend(0.5, is_creased=True)],
    ids=["flat", "curled", "curled vertically", "creased"],
)
def test_print_is_refused(door, orl, surface):
    result = answer_new_challenge(door, lambda steps: record_turns(orl["s5"][4], steps, surface))
    assert (result["is_live"], result["match"], result["reason"]) == (False, None, "presentation_attack")


def test_photo_of_another_person_among_the_frames_is_refused(door, orl):
    def record_frames(steps):
        return record_turns(orl["s9"][0], steps) + record_turns(orl["s5"][0], steps)[:1]

    result = answer_new_challenge(door, record_frames)
    assert (result["is_live"], result["match"], result["reason"]) == (False, None, "face_changed")


@pytest.mark.parametrize("victim", ["s10", "s12"])
def test_head_lends_no_depth_to_a_photo_of_another_person_in_the_same_wig(door, orl, tmp_path, victim):
    def open_face(person):
        return Image.open(orl[person][0]), BoundingBox(**door.identify(orl[person][0])["faces"][0]["box"])

    def record_frames(_):  # The sharpest frontal view is the probe. `face_changed` precedes `wrong_turns`.
        steps = ["left", "right", "left", "right"]
        head_frames = [frame.filter(ImageFilter.GaussianBlur(0.7)) for frame in record_turns(head_path, steps)]
        return head_frames + record_turns(photo_path, steps)[:1]

    forehead, head_path, photo_path = crop_forehead(*open_face("s40")), tmp_path / "head.png", tmp_path / "photo.png"
    paste_forehead(forehead, *open_face("s9")).save(head_path)
    paste_forehead(forehead, *open_face(victim)).save(photo_path)
    result = answer_new_challenge(door, record_frames)
    assert (result["is_live"], result["match"], result["reason"]) == (False, None, "face_changed")


def test_required_liveness_adds_the_passive_layer(liveness_server, orl):
    door = liveness_server.create_collection(require_liveness=True)

    def record_screen(steps):
        return [Image.merge("RGB", frame.split()[::-1]) for frame in record_turns(orl["s5"][4], steps)]

    live = answer_new_challenge(door, lambda steps: record_turns(orl["s5"][4], steps))
    replay = answer_new_challenge(door, record_screen, liveness=False)
    assert (live["is_live"], live["liveness"]["is_live"], live["match"]) == (True, True, None)
    assert (replay["is_live"], replay["liveness"]["is_live"], replay["reason"]) == (False, False, "presentation_attack")


def test_challenge_is_answered_once_in_its_collection_before_it_expires(parametrized_server):
    door, other = parametrized_server.create_collection(), parametrized_server.create_collection()
    challenge = issue_challenge(door)
    assert datetime.fromisoformat(challenge["expires_at"]).timestamp() <= time.time() + 60
    assert post_answer(other, challenge, [BLANK_FRAME]).json()["resource"] == "challenge"
    assert post_answer(door, challenge, [BLANK_FRAME], files=[("video", b"video")]).status_code == 422
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda _: post_answer(door, challenge, [BLANK_FRAME]), range(4)))
    assert sorted(response.status_code for response in responses) == [200, 404, 404, 404]
    assert [response.json()["reason"] for response in responses if response.is_success] == ["no_face"]
    expired = issue_challenge(door)
    with parametrized_server.open_database() as database, database.begin_write() as connection:
        connection.execute(update(challenges).where(challenges.c.id == expired["id"]).values(expires_at=time.time()))
    assert post_answer(door, expired, [BLANK_FRAME]).status_code == 404


def test_key_is_refused_at_its_limit_of_unanswered_challenges(parametrized_server):
    door = parametrized_server.create_collection()
    with parametrized_server.open_database() as database, database.begin_write() as connection:
        row = {"collection_id": collections.get_by_name(connection, door.name).id, "expires_at": time.time() + 600}
        rows = [{"id": f"{door.name}{index}", "steps": [], **row} for index in range(MAX_OPEN_CHALLENGE_COUNT - 1)]
        connection.execute(insert(challenges), rows)
    last = issue_challenge(door)
    response = door.http.post(f"{door.path}/challenges")
    assert response.status_code == 503 and "unanswered" in response.json()["detail"]
    issue_challenge(door, parametrized_server.create_key_headers("identify"))
    post_answer(door, last, [BLANK_FRAME]).raise_for_status()
    issue_challenge(door)


def test_steps_are_random_and_at_least_four(door):
    sequences = {tuple(issue_challenge(door, step_count=8)["steps"]) for _ in range(6)}
    assert len(sequences) > 1 and {len(steps) for steps in sequences} == {8}
    assert door.http.post(f"{door.path}/challenges", json={"step_count": 3}).status_code == 422
