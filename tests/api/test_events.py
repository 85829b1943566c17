import json

import pytest

from mien.client import Client
from mien.imaging.crop import Crop
from tests.support.images import enroll_people
from tests.support.servers import ADMIN_KEY, wait_until


def list_events(collection, **query):
    response = collection.http.get(f"{collection.path}/events", params={"order": "oldest", **query})
    return response.raise_for_status().json()["items"]


def summarize_events(collection, **query):
    return [(event["type"], event["person"]) for event in list_events(collection, **query)]


def read_message(lines):
    """Return the fields of the next server-sent event."""
    return dict(line.split(": ", 1) for line in iter(lines.__next__, ""))


def test_searches_record_nothing_by_default(collection, orl):
    enroll_people(collection, orl, 1)
    collection.enroll("s1", orl["s1"][0])  # A repeated enrollment stores nothing.
    assert collection.get_match(orl["s1"][0]) == "s1"
    collection.post_image("verify", orl["s1"][0], person="s1").raise_for_status()
    assert summarize_events(collection) == [("person.enrolled", "s1")]
    assert collection.get_json().items() >= {"event_retention_days": 30, "event_images": False}.items()


def test_recorded_searches_are_filtered_and_paged(parametrized_server, orl):
    collection = enroll_people(parametrized_server.create_collection(record_searches=True), orl, 2)
    assert [collection.get_match(orl[person][0]) for person in ("s1", "s9")] == ["s1", None]
    collection.post_image("verify", orl["s2"][0], person="s2").raise_for_status()
    events = list_events(collection)
    assert [(event["id"], event["type"], event["person"], event["source"]) for event in events] == [
        (1, "person.enrolled", "s1", None),
        (2, "person.enrolled", "s2", None),
        (3, "face.matched", "s1", "identify"),
        (4, "face.unknown", None, "identify"),
        (5, "face.matched", "s2", "verify"),
    ]
    assert not any(event["has_image"] for event in events)
    assert list_events(collection, person="s1") == [events[0], events[2]]
    assert list_events(collection, person="nobody") == list_events(collection, stream="door") == []
    assert list_events(collection, type=["face.matched", "face.unknown"]) == events[2:]
    assert list_events(collection, since=events[1]["time"], until=events[3]["time"]) == events[1:3]
    first_page = collection.get_json("/events?limit=3")
    assert (
        first_page["items"] + collection.get_json(f"/events?cursor={first_page['next_cursor']}")["items"]
        == events[::-1]
    )
    for query in ("type=face.seen", "since=2027-01-01T00:00:00"):
        assert collection.http.get(f"{collection.path}/events?{query}").status_code == 422


def test_events_follow_rename_and_merge_and_go_with_erasure(parametrized_server, orl):
    collection = parametrized_server.create_collection(record_searches=True, event_images=True)
    http = enroll_people(collection, orl, 3).http
    collection.identify(orl["s1"][0])
    image_path = f"{collection.path}/events/4/image"
    assert Crop.from_jpeg(http.get(image_path).content).pixels.std() > 10
    http.patch(f"{collection.path}/people/s1", json={"person": "renamed"}).raise_for_status()
    assert len(list_events(collection, person="renamed")) == 2
    http.patch(f"{collection.path}/people/renamed", json={"person": "s2", "merge": True}).raise_for_status()
    merged_events = list_events(collection, person="s2")
    assert [event["id"] for event in merged_events] == [1, 2, 4]

    http.delete(f"{collection.path}/people/s2").raise_for_status()
    collection.enroll("s2", orl["s4"][0])  # Another person under the same id.
    assert summarize_events(collection) == [
        ("person.enrolled", "s3"),
        ("person.erased", None),
        ("person.enrolled", "s2"),
    ]
    assert list_events(collection, type="person.erased")[0]["person_number"] == merged_events[0]["person_number"]
    assert http.get(image_path).status_code == 404


def test_model_activation_is_recorded(collection, orl):
    enroll_people(collection, orl, 1).run_job("retrain", starter=True, force=True)
    assert [event["model"] for event in list_events(collection, type="model.activated")] == [2]


def test_events_expire_and_count_as_dropped(parametrized_server, orl):
    collection = parametrized_server.create_collection()
    webhooks_path, dead_url = f"{collection.admin_path}/webhooks", f"{parametrized_server.url}/not-a-receiver"
    collection.http.post(webhooks_path, json={"url": dead_url}).raise_for_status()
    enroll_people(collection, orl, 2)
    assert collection.http.get(webhooks_path).json()["items"][0]["backlog"] == 2
    collection.http.patch(collection.path, json={"event_retention_days": 1e-6}).raise_for_status()
    wait_until(lambda: not list_events(collection))
    assert collection.http.get(webhooks_path).json()["items"][0].items() >= {"backlog": 0, "dropped": 2}.items()


def test_event_settings_survive_export_and_restore(server, tmp_path):
    options = {"event_retention_days": 7, "record_searches": True, "event_images": True}
    name = server.create_collection(**options).name
    with Client(server.url, ADMIN_KEY, name) as client:
        client.export(tmp_path / "archive")
        client.change_collection(target_fpir=0.02)
        assert client.get_collection().model_dump().items() >= options.items()
        assert client.using(f"{name}-copy").restore(tmp_path / "archive").model_dump().items() >= options.items()


def test_stream_resumes_after_last_event_id_and_ends_on_revocation(parametrized_server, orl):
    collection = enroll_people(parametrized_server.create_collection(), orl, 2)
    http, path = collection.http, f"{collection.path}/events/stream"
    key = http.post("/v1/admin/keys", json={"role": "enrol"}).json()
    headers = {"Authorization": f"Bearer {key['key']}", "Last-Event-ID": "1"}
    with http.stream("GET", path, headers=headers) as resumed, http.stream("GET", path) as fresh:
        assert resumed.headers["content-type"].startswith("text/event-stream")
        assert fresh.headers["last-event-id"] == "2"
        resumed_lines, fresh_lines = resumed.iter_lines(), fresh.iter_lines()
        message = read_message(resumed_lines)
        assert (message["id"], message["event"]) == ("2", "person.enrolled")
        assert json.loads(message["data"]) == list_events(collection)[1]
        collection.enroll("s3", orl["s3"][0])
        assert read_message(resumed_lines)["id"] == read_message(fresh_lines)["id"] == "3"
        http.delete(f"/v1/admin/keys/{key['id']}").raise_for_status()
        collection.enroll("s4", orl["s4"][0])
        assert list(resumed_lines) == []


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/hook", "file:///tmp/hook", "127.0.0.1:1", "http://"])
def test_webhook_refuses_url_that_is_not_http(collection, url):
    assert collection.http.post(f"{collection.admin_path}/webhooks", json={"url": url}).status_code == 422
