"""Runs commands as a user on the service's host would."""

import json
import os
from dataclasses import dataclass

import pytest

from mien.cli import main
from tests.support.servers import ADMIN_KEY


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def mien(server, collection, tmp_path, monkeypatch, capsys):
    """Run a command in a temporary directory, on a new collection, with MIEN_DATA_DIR as the only setting."""
    for name in [name for name in os.environ if name.startswith("MIEN_")]:
        monkeypatch.delenv(name)
    (data_directory := tmp_path / "data").mkdir()
    (data_directory / "server.url").write_text(server.url)
    (data_directory / "admin.key").write_text(f"{ADMIN_KEY}\n")
    monkeypatch.setenv("MIEN_DATA_DIR", str(data_directory))
    monkeypatch.chdir(tmp_path)

    def run_command(command, *arguments, on=collection.name):
        status = main([command, *(["-c", on] if on else []), *map(str, arguments)])
        return CommandResult(status, *capsys.readouterr())

    return run_command
