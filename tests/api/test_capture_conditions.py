"""Degraded faces are refused, or are matched without attracting strangers."""

import io
import shutil
from functools import partial
from itertools import product
from statistics import fmean

import pytest
from PIL import Image

from mien.client import Client
from mien.vision import BoundingBox
from mien.vision.quality import STRICT_LIMITS
from tests.support import degradations
from tests.support.images import create_group_photo, encode_image
from tests.support.networks import write_test_network
from tests.support.servers import ADMIN_KEY, Server

DEFECTS = [
    (degradations.draw_mask, "occluded"),
    (degradations.draw_sunglasses, "occluded"),
    (degradations.enlarge_pixels, "too_small"),
    (degradations.add_blur_and_noise, "blurred"),
]
TARGET_FMR = 0.01  # Above the default, so that a few hundred pairs can measure it.


@pytest.fixture(scope="module")
def server(tmp_path_factory, yunet_directory):
    directory = shutil.copytree(yunet_directory, tmp_path_factory.mktemp("conditions") / "models")
    settings = {"detector": "yunet", "model_dir": directory, "neural_model": write_test_network(directory)}
    with Server(directory.parent / "data", **settings) as server:
        yield server


@pytest.fixture(scope="module")
def degrade_photo(server):
    collection = server.create_collection()

    def degrade(path, degrade_image):
        photo = create_group_photo([path])
        box = BoundingBox(**collection.identify(photo)["faces"][0]["box"])
        return encode_image(degrade_image(Image.open(io.BytesIO(photo)), box))

    return degrade


@pytest.fixture(scope="module")
def wig_photos(orl, degrade_photo):
    *paths, donor_path = (paths[0] for paths in orl.values())
    forehead = Image.open(io.BytesIO(degrade_photo(donor_path, degradations.crop_forehead)))
    return [degrade_photo(path, partial(degradations.paste_forehead, forehead)) for path in paths]


def measure_false_match_rate(collection, photos):
    """Enroll the first ten of `photos`, which show different people, and verify the rest against each."""
    collection.http.patch(collection.path, json={"target_fmr": TARGET_FMR}).raise_for_status()
    references = {f"p{index}": photo for index, photo in enumerate(photos[:10])}
    people = [each for each in references if collection.post_image("enroll", references[each], person=each).is_success]
    assert len(people) >= 8
    assert collection.get_match(references[people[0]]) == people[0]
    responses = [collection.post_image("verify", photo, person=person) for person in people for photo in photos[10:]]
    return fmean(response.json()["match"] for response in responses if response.is_success)


@pytest.mark.parametrize(("degrade_image", "expected_reason"), DEFECTS)
def test_defect_is_refused_with_its_reason(collection, orl, degrade_photo, degrade_image, expected_reason):
    collection.enroll("s1", orl["s1"][0])
    photos = [degrade_photo(orl[person][0], degrade_image) for person in list(orl)[:10]]
    responses = [collection.post_image("enroll", photo, person="new") for photo in photos]
    assert {response.status_code for response in responses} == {422}
    assert sum(response.json().get("reason") == expected_reason for response in responses) >= 8
    [face] = collection.identify(photos[0])["faces"]
    assert (face["match"], face["reason"]) == (None, expected_reason)


@pytest.mark.parametrize(
    ("resampling", "expected_counts"), [(Image.Resampling.NEAREST, range(3)), (Image.Resampling.BICUBIC, range(32, 41))]
)
def test_network_enrolls_a_smooth_enlargement_but_not_a_blocky_one(
    server, orl, degrade_photo, resampling, expected_counts
):
    def enlarge_image(image, box):
        size = [round(side * 20 / box.width) for side in image.size]
        return image.resize(size, Image.Resampling.LANCZOS).resize(image.size, resampling)

    collection = server.create_collection(engine="neural")
    responses = [
        collection.post_image("enroll", degrade_photo(paths[0], enlarge_image), person=person)
        for person, paths in orl.items()
    ]
    assert sum(response.is_success for response in responses) in expected_counts


def test_shared_eyeglasses_lower_the_threshold_and_match_no_stranger(collection, orl, degrade_photo):
    photos = {person: degrade_photo(paths[0], degradations.draw_eyewear) for person, paths in orl.items()}
    collection.enroll("s1", photos.pop("s1"))
    strangers = [collection.identify(photo)["faces"][0] for photo in photos.values()]
    assert [face["match"] for face in strangers] == [None] * 39
    result = collection.identify(degrade_photo(orl["s1"][2], degradations.draw_eyewear))
    assert result["faces"][0]["threshold"] < result["threshold"] - 0.05
    assert collection.get_match(orl["s1"][0]) == "s1"


def test_shared_hard_hat_verifies_no_stranger(collection, orl, degrade_photo):
    photos = {person: degrade_photo(paths[0], degradations.draw_hard_hat) for person, paths in orl.items()}
    people = [
        person
        for person in list(photos)[:10]
        if collection.post_image("enroll", photos[person], person=person).is_success
    ]
    assert len(people) >= 8
    responses = [
        collection.post_image("verify", photo, person=person)
        for person in people
        for photo in list(photos.values())[10:]
    ]
    assert {response.json()["match"] for response in responses if response.is_success} == {False}
    assert collection.get_match(photos[people[0]]) == people[0]


def test_shared_fisheye_lens_lowers_the_threshold_and_matches_no_stranger(collection, orl, degrade_photo):
    photos = {person: degrade_photo(paths[0], degradations.apply_fisheye_lens) for person, paths in orl.items()}
    collection.enroll("s1", photos.pop("s1"))
    assert {face["match"] for photo in photos.values() for face in collection.identify(photo)["faces"]} == {None}
    result = collection.identify(degrade_photo(orl["s1"][2], degradations.apply_fisheye_lens))
    assert result["faces"][0]["threshold"] < result["threshold"] - 0.05


def test_shared_beard_does_not_raise_the_false_match_rate(collection, orl, degrade_photo):
    photos = [degrade_photo(paths[0], degradations.draw_beard) for paths in orl.values()]
    assert measure_false_match_rate(collection, photos) <= TARGET_FMR


def test_shared_security_print_keeps_the_false_match_rate_near_its_target(collection, orl, degrade_photo):
    photos = [degrade_photo(paths[0], degradations.draw_security_print) for paths in orl.values()]
    assert measure_false_match_rate(collection, photos) <= 2 * TARGET_FMR  # Without texture novelty, it is 12%.


def test_shared_wig_does_not_raise_the_false_match_rate(server, collection, wig_photos):
    assert measure_false_match_rate(collection, wig_photos) <= TARGET_FMR
    assert {collection.get_match(photo) for photo in wig_photos[10:]} == {None}
    reference, *photos = wig_photos
    results = [
        server.http.post("/v1/compare", files={"image": photo, "reference": reference}, data={"engine": "mslbp"}).json()
        for photo in photos
    ]
    assert {result["match"] for result in results} == {False}


@pytest.mark.parametrize("index", range(3))
def test_shared_wig_does_not_pass_a_name_to_the_next_person_in_a_track(server, collection, wig_photos, index):
    collection.enroll("enrolled", wig_photos[index])
    with Client(server.url, ADMIN_KEY, collection.name) as client:
        for stranger in wig_photos[10:]:
            with client.open_live_session() as session:
                first = session.send_frame(wig_photos[index], seconds=0)
                second = session.send_frame(stranger, seconds=0.1)
            assert [track.match for track in first.tracks] == ["enrolled"]
            assert {track.match for track in second.tracks} <= {None}


def test_shared_wig_does_not_fuse_two_people_in_a_burst(server, collection, wig_photos):
    with Client(server.url, ADMIN_KEY, collection.name) as client:
        results = [client.identify_burst(pair) for pair in product(wig_photos[:4], wig_photos[10:])]
    assert fmean(len(result.faces) == 1 for result in results) <= 0.01  # The false match rate of the grouping.


def test_shared_wig_does_not_let_a_stranger_enroll_under_an_existing_id(collection, wig_photos):
    status_codes = []
    for index, photo in enumerate(wig_photos[:4]):
        collection.enroll(f"p{index}", photo)
        for stranger in wig_photos[10:]:
            response = collection.post_image("enroll", stranger, person=f"p{index}")
            status_codes.append(response.status_code)
            if response.is_success:
                face_path = f"{collection.path}/faces/{response.json()['face_id']}"
                collection.http.delete(face_path).raise_for_status()
    assert status_codes.count(409) >= 0.8 * len(status_codes)  # The check is set to refuse about nine in ten.


def test_eyeglasses_that_were_not_worn_at_enrollment_are_matched(collection, orl, degrade_photo):
    people = list(orl)[:10]
    for person in people:
        collection.enroll(person, orl[person][0])
    assert [collection.get_match(degrade_photo(orl[each][0], degradations.draw_eyewear)) for each in people] == people


@pytest.mark.parametrize("engine", ["mslbp", "neural"])
def test_dark_and_heavily_compressed_face_is_refused(server, orl, engine):
    collection = server.create_collection(engine=engine)
    frames = [Image.open(io.BytesIO(create_group_photo(orl[f"s{n}"][:1]))) for n in range(1, 11)]
    photos = [encode_image(frame.point(lambda level: level * 0.15), quality=8) for frame in frames]
    assert {collection.post_image("enroll", photo, person="new").status_code for photo in photos} == {422}
    faces = [
        face for photo in photos for face in server.http.post("/v1/detect", files={"image": photo}).json()["faces"]
    ]
    assert {face["reason"] for face in faces} == {"too_dark"}
    assert max(face["quality"]["brightness"] for face in faces) > STRICT_LIMITS.min_brightness


def test_fixed_threshold_applies_to_every_face(server, collection, orl, degrade_photo):
    photo = degrade_photo(orl["s1"][0], degradations.draw_eyewear)
    collection.enroll("s1", photo)
    server.http.patch(collection.path, json={"threshold": 0.9, "verify_threshold": 0.95}).raise_for_status()
    assert collection.identify(photo)["faces"][0]["threshold"] == 0.9
    assert collection.post_image("verify", photo, person="s1").json()["threshold"] == 0.95


def test_neural_engine_searches_with_a_defect_and_reports_it_without_a_match(server, orl, degrade_photo):
    photo = degrade_photo(orl["s1"][0], degradations.draw_sunglasses)
    collection = server.create_collection(engine="neural")
    assert collection.post_image("enroll", photo, person="s1").json()["reason"] == "occluded"
    collection.enroll("s1", orl["s1"][0])
    for threshold, expected in ((2, ("s1", None)), (0, (None, "occluded"))):
        server.http.patch(collection.path, json={"threshold": threshold}).raise_for_status()
        [face] = collection.identify(photo)["faces"]
        assert (face["match"], face["reason"]) == expected
