import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from mien import Client
from tests.support.images import create_group_photo, enroll_people
from tests.support.servers import ADMIN_KEY, find_free_port


def test_identify_reports_faces_beyond_max_faces(mien, orl, tmp_path):
    path = tmp_path / "pair.jpg"
    path.write_bytes(create_group_photo([orl["s1"][0], orl["s2"][0]]))
    assert "(at least 1 more: raise --max-faces)" in mien("identify", path, "--max-faces", "1").out
    assert "--max-faces" not in mien("identify", path).out


def test_commands_enroll_identify_and_verify(mien, orl):
    assert "enrolled as e-1" in mien("enroll", "e-1", *orl["s1"][:2], "--metadata", '{"team": "stores"}').out
    assert "already enrolled" in mien("enroll", "e-1", orl["s1"][0]).out
    table = mien("identify", orl["s1"][0], orl["s2"][0])
    assert (table.status, [line.split()[-5] for line in table.out.splitlines()[1:]]) == (0, ["e-1", "(unknown)"])
    assert mien("identify", orl["s1"][0], "--json").json[0]["faces"][0]["match"] == "e-1"
    assert [mien("verify", "e-1", orl[person][0]).status for person in ("s1", "s2")] == [0, 3]
    assert mien("people", "show", "e-1", "--json").json["metadata"] == {"team": "stores"}


def test_enroll_fails_but_continues_when_an_image_is_refused(mien, collection, orl):
    Path("two.jpg").write_bytes(create_group_photo([orl["s1"][1], orl["s2"][0]]))
    result = mien("enroll", "e-1", "missing.jpg", "two.jpg", orl["s1"][0], "--json")
    assert (result.status, [item.get("code") for item in result.json]) == (
        1,
        ["unreadable_file", "multiple_faces", None],
    )
    assert "--pick" in result.err
    box = "{x},{y},{width},{height}".format_map(result.json[1]["boxes"][0])
    assert mien("enroll", "e-1", "two.jpg", "--box", box).status == 0
    assert collection.get_json()["faces"] == 2


def test_output_escapes_control_characters_and_ignores_markup(mien, orl):
    person = "[bold red]x :smile:"
    mien("enroll", person, orl["s1"][0], "--metadata", '{"note": "\\u009b2J\\u202e"}')
    assert person in (output := mien("people").out)
    assert "\\x9b2J\\u202e" in output
    assert mien("identify", "\x1b[2J.jpg").err == "mien: \\x1b[2J.jpg: No such file or directory.\n"


def test_people_duplicates_counts_rejected_pairs(mien, server, collection, orl):
    enroll_people(collection, orl, 2).enroll("twin", orl["s1"][0])
    with Client(server.url, key=ADMIN_KEY, collection=collection.name) as client:
        client.reject_pair("twin", "s1")
        assert mien("people", "duplicates").out.endswith("marked as different people, and not listed: 1.\n")
        client.clear_rejected_pairs()
    assert "twin" in mien("people", "duplicates").out


def test_people_merge_and_erase_require_explicit_options(mien, collection, orl):
    enroll_people(collection, orl, 2).enroll("duplicate", orl["s1"][0])
    assert {*mien("people", "duplicates", "--json").json["pairs"][0].values()} >= {"s1", "duplicate"}
    assert "--merge" in mien("people", "rename", "duplicate", "s1").err
    assert mien("people", "rename", "duplicate", "s1", "--merge", "--json").json["faces"] == 2
    assert "--yes" in mien("people", "erase", "s1").err
    assert mien("people", "erase", "s1", "misspelled", "--yes").status == 1
    assert mien("people", "erase", "..", "--yes").status == 1
    assert collection.get_json()["people"] == 2
    assert mien("people", "erase", "s1", "--yes").out == "Erased 1 person and 2 faces.\n"
    assert [item["person"] for item in mien("people", "list", "S", "--json").json] == ["s2"]


def test_retrain_prints_comparison_and_activate_rolls_back(mien, collection, orl):
    assert "at least 4 people" in mien("retrain").err
    enroll_people(collection, orl, 8)
    assert "parameters of mslbp" in mien("retrain", "--set", "misspelled=1").err
    result = mien("retrain", "--force")
    assert result.status == 0
    assert all(text in result.out for text in ("1 (before)", "2 (new)", "Model 2 (mslbp) is now active"))
    assert mien("models", "activate", 1).status == 0
    assert [(model["id"], model["active"]) for model in mien("models", "--json").json] == [(2, False), (1, True)]


def test_collection_commands_export_restore_update_and_delete(mien, collection, orl):
    enroll_people(collection, orl, 2)
    copy_name, archive_name = f"{collection.name}-2", f"{collection.name}.mien.gz"
    assert mien("export").status == 0
    assert "--force" in mien("export").err
    Path("truncated").write_bytes(Path(archive_name).read_bytes()[:-9])
    assert mien("restore", "truncated", on=copy_name).status == 1
    assert mien("restore", archive_name, "--json", on=copy_name).json["people"] == 2
    assert mien("collections", "set", copy_name, "--threshold", 0.5, "--json", on=None).json["threshold"] == 0.5
    assert (
        mien("collections", "set", copy_name, "--threshold", "auto", "--json", on=None).json["calibration"]["method"]
        != "fixed"
    )
    assert "--yes" in mien("collections", "delete", copy_name, on=None).err
    assert mien("collections", "delete", copy_name, "--yes", on=None).status == 0
    assert (
        mien("collections", "create", copy_name, "--target-fpir", 0.001, "--json", on=None).json["target_fpir"] == 0.001
    )


def test_keys_command_creates_and_revokes_api_key(mien, server, collection):
    secret = mien("keys", "create", "--name", "door").out.strip()
    key = httpx.get(f"{server.url}/v1/key", headers={"x-api-key": secret}, trust_env=False).json()
    assert (key["role"], key["collection"], key["name"]) == ("identify", collection.name, "door")
    assert "role 'enrol'" in mien("people", "--key", secret).err
    mien("keys", "revoke", key["id"])
    assert mien("keys", "list", "--json").json[-1] == key | {"revoked": True}
    assert mien("audit", "--limit", 1, "--json").json[0]["action"] == "issue_key"


def test_keys_first_prints_admin_key_without_service(mien, monkeypatch):
    Path("data/server.url").unlink()
    assert mien("keys", "first", on=None).out == f"{ADMIN_KEY}\n"
    Path("data/admin.key").unlink()
    assert "mien serve" in mien("keys", "first", on=None).err
    monkeypatch.setenv("MIEN_ADMIN_KEY", "configured-key")
    assert mien("keys", "first", on=None).out == "configured-key\n"


@pytest.mark.parametrize("uses_environment", [False, True])
def test_admin_key_is_not_sent_to_another_url(mien, server, monkeypatch, uses_environment):
    Path("data/server.url").write_text(f"http://127.0.0.1:{find_free_port()}")
    if uses_environment:
        monkeypatch.setenv("MIEN_URL", server.url)
    options = [] if uses_environment else ["--url", server.url]
    assert "Set MIEN_KEY" in mien("people", *options).err
    monkeypatch.setenv("MIEN_KEY", ADMIN_KEY)
    assert mien("people", *options).status == 0


def test_demo_leaves_data_directory_untouched(tmp_path, monkeypatch):
    monkeypatch.setenv("MIEN_DATA_DIR", str(tmp_path / "untouched"))
    monkeypatch.setenv("MIEN_DETECTOR", "haar")
    output = subprocess.check_output([sys.executable, Path(__file__).parents[2] / "scripts/demo.py"], text=True)
    assert all(text in output for text in ("of 30 people", "not enrolled", "unknown", "Model 2"))
    assert list(tmp_path.iterdir()) == []


def test_collections_command_rejects_conflicting_names(mien, collection):
    assert mien("collections", "show", "--json").json["name"] == collection.name
    result = mien("collections", "delete", "default", "--yes")
    assert (result.status, "not both" in result.err) == (1, True)
