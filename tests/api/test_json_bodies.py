"""JSON bodies on the image routes."""

import base64
import json

import pytest


def encode_photo(path):
    return base64.b64encode(path.read_bytes()).decode()


def post_json(collection, action, **members):
    return collection.http.post(f"{collection.path}/{action}", json=members)


def test_json_requests_give_same_results_as_multipart(collection, orl):
    metadata = {"name": "Jörg", "floors": [1, 2]}
    enrolled = post_json(collection, "enroll", image=encode_photo(orl["s1"][0]), person="e-1", metadata=metadata)
    assert enrolled.status_code == 201
    assert collection.get_json("/people/e-1")["metadata"] == metadata
    assert collection.enroll("e-1", orl["s1"][0])["created"] is False

    images, people = [encode_photo(orl[person][0]) for person in ("s2", "s3")], [{"person": "e-2"}, {"person": "e-3"}]
    batch = post_json(collection, "enroll-many", image=images, people=people, pick=None).json()
    assert [result["person"] for result in batch["results"]] == ["e-2", "e-3"]

    probe = orl["s1"][2]
    identified = post_json(collection, "identify", image=encode_photo(probe), top_k=2, cropped=False).json()
    assert identified == collection.identify(probe, top_k=2)
    verified = post_json(collection, "verify", image=encode_photo(probe), person="e-1").json()
    assert verified == collection.post_image("verify", probe, person="e-1").json()


@pytest.mark.parametrize(
    "encode",
    [
        lambda data: "data:image/x-portable-graymap;base64," + base64.b64encode(data).decode(),
        lambda data: base64.b64encode(data).decode().rstrip("="),
        lambda data: base64.encodebytes(data).decode().replace("\n", "\r\n"),
    ],
    ids=["data URL", "no padding", "line breaks"],
)
def test_base64_variants_decode_to_same_bytes(collection, orl, encode):
    photo = orl["s1"][0].read_bytes()
    photo += b"\n" * ((1 - len(photo)) % 3)  # Two padding characters.
    collection.enroll("e-1", photo)
    assert post_json(collection, "enroll", image=encode(photo), person="e-1").json()["created"] is False


def test_box_is_accepted_as_object_json_text_and_four_integers(collection, orl):
    photo = orl["s1"][0]
    box = collection.enroll("e-1", photo)["box"]
    assert post_json(collection, "enroll", image=encode_photo(photo), person="e-1", box=box).json()["box"] == box
    for text in (json.dumps(box), "{x},{y},{width},{height}".format_map(box)):
        assert collection.enroll("e-1", photo, box=text)["box"] == box


@pytest.mark.parametrize(
    ("members", "expected_detail"),
    [
        ({"image": "a-b_"}, "image: send a string in standard base64"),
        ({"image": "https://example.com/photo.jpg"}, "image: send a string in standard base64"),
        ({"image": [255, 216]}, "image: send a string in standard base64"),
        ({"image": None}, "image: Field required"),
        ({"person": 42}, "person: Input should be a valid string"),
        ({"person": "a/b"}, "person: an id must contain only printable characters"),
        ({"metadata": [1]}, "metadata: Input should be"),
        ({"box": {"x": 0, "y": 0, "width": 0, "height": 9}}, "with a positive size"),
        ({"box": {"x": 10**30, "y": 0, "width": 9, "height": 9}}, "integers up to"),
        ({"persons": "e-1"}, "Unknown form field 'persons'"),
        ({"metadata": {"values": [0] * 70_000}}, "over 65536 values"),
    ],
)
def test_invalid_member_gives_422_that_names_cause(collection, orl, members, expected_detail):
    response = post_json(collection, "enroll", **{"image": encode_photo(orl["s1"][0]), "person": "e-1", **members})
    assert (response.status_code, collection.get_json()["people"]) == (422, 0)
    assert expected_detail in response.json()["detail"]


@pytest.mark.parametrize("body", [b"", b"[]", b'{"image": "', b"[" * 5000, b'{"image": NaN}', b'{"image": "\xff"}'])
def test_malformed_json_gives_422(collection, body):
    headers = {"Content-Type": "application/json; charset=utf-8"}
    response = collection.http.post(f"{collection.path}/identify", content=body, headers=headers)
    assert (response.status_code, response.json()["code"]) == (422, "invalid_request")
