"""SQLite on a small tmpfs, mounted in a private namespace of the server's process."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.images import enroll_people
from tests.support.servers import CollectionClient, Server, wait_until

MOUNT_COMMAND = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=40m none "$0" && exec "$@"']


def fill_disk(path):
    with suppress(OSError), path.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_full_disk_prevents_neither_export_nor_erasure(tmp_path, orl):
    server = Server(tmp_path / "data")
    server.data_directory.mkdir()
    if not shutil.which("unshare") or subprocess.run([*MOUNT_COMMAND, tmp_path, "true"]).returncode:
        pytest.skip("mounting a tmpfs needs Linux's user namespaces")
    server.command = [*MOUNT_COMMAND, server.data_directory, *server.command]
    with server:
        collection, http = enroll_people(CollectionClient(server.http), orl, 20), server.http
        collection.enroll("erased-marker", orl["s40"][0])
        directory = Path(f"/proc/{server.process.pid}/root{server.data_directory}")
        fill_disk(directory / "filler")

        assert collection.post_image("enroll", orl["s30"][0], person="s30").status_code == 503
        for path in (f"{collection.admin_path}/export", f"{collection.path}/people/s1/export"):
            assert len(http.get(path).raise_for_status().content) > 3000
        for person in ["erased-marker", *list(orl)[1:20]]:
            http.delete(f"{collection.path}/people/{person}").raise_for_status()
            assert collection.post_image("enroll", orl["s30"][0], person="s30").status_code == 503
        wait_until(lambda: not any(b"erased-marker" in path.read_bytes() for path in directory.glob("mien.db*")))
        assert collection.get_match(orl["s1"][0]) == "s1"

        (directory / "filler").unlink()
        collection.enroll("s30", orl["s30"][0])
