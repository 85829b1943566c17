import base64

import pytest

FILES = ["HR/", "HR/00042.jpg", "HR/00043.jpg", "__MACOSX/HR/._00042.jpg"]
ROSTER = "Employee ID;Name;Salary\n42;Jörg;9\n44;Zoë;8\n"


def post_plan(server, roster=None, **members):
    roster = roster and base64.b64encode(roster).decode()
    return server.http.post(
        "/v1/imports/plan", json={"files": FILES, "archive_name": "HR.zip", "roster": roster, **members}
    )


def test_plan_labels_files_by_name_without_roster(server):
    entries = post_plan(server).json()["entries"]
    assert [(entry["file"], entry["person"]) for entry in entries] == [(FILES[1], "00042"), (FILES[2], "00043")]


def test_plan_joins_roster_and_lists_columns(server):
    assert post_plan(server, ROSTER.encode()).json()["columns"] == ["Employee ID", "Name", "Salary"]
    options = {"encoding": "cp1252", "id_column": "Employee ID", "metadata_columns": ["Name"]}
    entries = post_plan(server, ROSTER.encode("cp1252"), **options).json()["entries"]
    assert [(entry["person"], entry["metadata"], entry["code"], entry["is_skipped"]) for entry in entries] == [
        ("00042", {"name": "Jörg"}, None, False),
        ("44", {"name": "Zoë"}, "no_photo", False),
        ("00043", {}, "not_in_roster", True),
    ]


@pytest.mark.parametrize("encoding", ["hex", "idna", "punycode", "unicode_escape", "undefined", "utf-7", "absent"])
def test_plan_rejects_codec_that_is_not_a_character_set(server, encoding):
    assert post_plan(server, b"id,name\n\\ud800+2AA-\xff,a", encoding=encoding).status_code == 422
