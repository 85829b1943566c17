import gzip
import subprocess
import sys
import zipfile
from pathlib import Path

import pyrage

from mien.client import _archive_encryption
from tests.support.images import enroll_people


def test_expiry_retention_and_person_export(mien, collection, orl):
    assert mien("enroll", "a\\b", orl["s1"][0], "--expires-at", "2099-01-31T18:00+01:00").status == 0
    assert mien("people", "--json").json[0]["expires_at"] == "2099-01-31T17:00:00Z"
    assert mien("people", "expire", "a\\b", "default", "--json").json["expires_at"] is None
    assert "--confirm 1" in mien("collections", "set", "--retention-days", "30").err
    assert mien("collections", "set", "--retention-days", "30", "--confirm", "1", "--json").json["retention_days"] == 30
    assert mien("collections", "set", "--retention-days", "forever", "--json").json["retention_days"] is None
    assert mien("people", "export", "a\\b").status == 0
    assert Path("a_b.zip").stat().st_mode & 0o777 == 0o600
    with zipfile.ZipFile("a_b.zip") as archive:
        assert "person.json" in archive.namelist()


def test_encrypted_archive_is_age_and_restores_only_with_its_passphrase(mien, collection, orl, monkeypatch):
    enroll_people(collection, orl, 2)
    Path("right").write_bytes("\ufeffcorrect hörse\r\n".encode())
    Path("wrong").write_text("battery")
    Path("empty").write_text("\n")
    assert "empty" in mien("export", "--passphrase-file", "empty").err
    assert "--passphrase-file" in mien("export", "--encrypt").err
    assert mien("export", "--passphrase-file", "right").status == 0
    path, copy = Path(f"{collection.name}.mien.gz.age"), f"{collection.name}-copy"
    assert b'"s1"' in gzip.decompress(pyrage.passphrase.decrypt(path.read_bytes(), "correct hörse"))

    mien("people", "erase", "s1", "--yes")
    assert "is encrypted" in mien("restore", path, on=copy).err
    assert "passphrase is wrong" in mien("restore", path, "--passphrase-file", "wrong", on=copy).err
    result = mien("restore", path, "--passphrase-file", "right", "--json", on=copy)
    assert (result.json["people"], "Skipped 1 person" in result.err) == (1, True)

    monkeypatch.setattr(_archive_encryption, "_MAX_ARCHIVE_BYTES", 1000)
    assert "age --passphrase" in mien("export", "large", "--passphrase-file", "right").err
    assert not Path("large").exists()


def test_archive_passes_through_pipes(mien, collection, orl):
    enroll_people(collection, orl, 2)
    command = [sys.executable, "-m", "mien"]
    archive = subprocess.check_output([*command, "export", "-c", collection.name, "-"])
    mien("people", "erase", "s1", "--yes")
    copy = f"{collection.name}-copy"
    subprocess.run([*command, "restore", "-c", copy, "-", "--include-erased"], input=archive, check=True)
    assert len(mien("people", "--json", on=copy).json) == 2
