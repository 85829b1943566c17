"""The conditions under which `mien serve` refuses to start."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.images import enroll_people
from tests.support.servers import CollectionClient, Server


def get_startup_error(server):
    assert server.start().process.wait(120) == 1
    assert "Traceback" not in server.log_path.read_text()
    return server.log_path.read_text().splitlines()[-1]


@pytest.fixture(scope="module")
def database_file(tmp_path_factory, orl):
    """The database of a service that was stopped cleanly."""
    with Server(tmp_path_factory.mktemp("stopped") / "data") as server:
        enroll_people(CollectionClient(server.http), orl, 3)
    return server.data_directory / "mien.db"


@pytest.mark.parametrize("admin_key", ["a", "x" * 23, " " * 30])
def test_serve_rejects_short_admin_key(tmp_path, admin_key):
    error = get_startup_error(Server(tmp_path / "data", admin_key=admin_key))
    assert f"MIEN_ADMIN_KEY has {len(admin_key.strip())} characters, and the minimum is 24" in error


def test_serve_rejects_short_key_file(tmp_path):
    (tmp_path / "admin.key").write_text("")
    assert "admin.key has 0 characters" in get_startup_error(Server(tmp_path, admin_key=None))


def test_database_file_is_complete_after_clean_shutdown(database_file, tmp_path):
    with closing(sqlite3.connect(shutil.copy(database_file, tmp_path))) as connection:
        assert connection.execute("SELECT count(*) FROM crops").fetchone() == (3,)


def build_foreign_database(_):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE other (value)")
        return connection.serialize()


@pytest.mark.parametrize(
    ("corrupt_content", "expected_message"),
    [
        (lambda content: b"", "is empty (0 bytes)"),
        (lambda content: bytes(100) + content[100:], "is damaged (file is not a database)"),
        (lambda content: content[: len(content) // 2], "is damaged (database disk image is malformed)"),
        (build_foreign_database, "has no Mien schema"),
    ],
    ids=["empty", "zeroed header", "truncated", "foreign"],
)
def test_serve_rejects_damaged_database_and_leaves_it_unchanged(
    database_file, tmp_path, corrupt_content, expected_message
):
    (tmp_path / "mien.db").write_bytes(content := corrupt_content(database_file.read_bytes()))
    assert expected_message in get_startup_error(Server(tmp_path))
    assert (tmp_path / "mien.db").read_bytes() == content


@pytest.mark.parametrize("file_names", [["mien.db"], []], ids=["empty database", "missing database"])
def test_serve_keeps_orphaned_write_ahead_log(tmp_path, file_names):
    for name in file_names:
        (tmp_path / name).touch()
    (tmp_path / "mien.db-wal").write_bytes(b"committed transactions")
    assert "Restore a backup" in get_startup_error(Server(tmp_path))
    assert (tmp_path / "mien.db-wal").read_bytes() == b"committed transactions"
