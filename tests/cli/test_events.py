import csv
import json
import select
import subprocess
import sys
from datetime import datetime
from pathlib import Path

from tests.support.receivers import WebhookReceiver
from tests.support.servers import wait_until


def test_daily_csv_splits_days_in_given_time_zone(mien, server, collection, orl):
    assert mien("collections", "set", "--record-searches", "--event-retention-days", "36500", "--json").json[
        "record_searches"
    ]
    collection.enroll("=1+1", orl["s1"][0])
    # Clocks in Berlin go back at 01:00 UTC on 25 October, so the first match has the later wall-clock time.
    times = ["2026-10-25T00:45Z", "2026-10-25T01:15Z", "2026-10-25T23:30Z"]
    for _ in times:
        collection.identify(orl["s1"][0])
    with server.open_database() as database, database.begin_write() as connection:
        for event_id, text in enumerate(times, 2):
            connection.exec_driver_sql(
                "UPDATE events SET at = ? WHERE id = ? AND collection_id = (SELECT id FROM collections WHERE name = ?)",
                (datetime.fromisoformat(text).timestamp(), event_id, collection.name),
            )

    assert mien("events", "--daily", "days.csv", "--timezone", "Europe/Berlin").status == 0
    assert list(csv.reader(Path("days.csv").read_text("utf-8-sig").splitlines())) == [
        ["date", "person", "first_match", "last_match", "matches"],
        ["2026-10-25", "'=1+1", "2026-10-25T02:45:00+02:00", "2026-10-25T02:15:00+01:00", "2"],
        ["2026-10-26", "'=1+1", "2026-10-26T00:30:00+01:00", "2026-10-26T00:30:00+01:00", "1"],
    ]
    one_day = mien("events", "--since", "2026-10-26", "--until", "2026-10-27", "--timezone", "Europe/Berlin", "--json")
    assert [event["id"] for event in one_day.json] == [4]
    latest = mien("events", "--limit", "1", "--timezone", "UTC")
    assert latest.out.splitlines()[1].split()[:5] == ["4", "2026-10-25", "23:30:00", "face.matched", "=1+1"]
    assert "--limit 0" in latest.err


def test_follow_prints_new_events(mien, collection, orl):
    command = [sys.executable, "-m", "mien", "events", "-c", collection.name, "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            for person, photos in orl.items():  # Until the command has connected.
                collection.enroll(person, photos[0])
                if select.select([process.stdout], [], [], 1)[0]:
                    break
        finally:
            process.terminate()
        assert json.loads(process.stdout.readline())["type"] == "person.enrolled"


def test_webhooks_are_created_listed_and_deleted(mien, collection, orl):
    with WebhookReceiver() as receiver:
        assert mien("webhooks", "create", receiver.url, "--type", "person.enrolled").out.startswith("whsec_")
        collection.enroll("s1", orl["s1"][0])
        wait_until(lambda: receiver.events)
    [webhook] = mien("webhooks", "--json").json
    assert receiver.url in mien("webhooks").out
    assert "face.matched" in mien("webhooks", "create", receiver.url, "--type", "matched").err
    assert mien("webhooks", "delete", webhook["id"]).status == 0
    assert mien("webhooks", "--json").json == []
