"""The `mien-client` distribution, which `make test` installs alone into .venv/client."""

import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.support.servers import ADMIN_KEY

ROOT = Path(__file__).parents[2]
ENVIRONMENT = ROOT / ".venv/client"
PROGRAM = """
import sys
from mien import AsyncClient, Client

url, key, collection, photo = sys.argv[1:]
with Client(url, key, collection) as client:
    client.enroll("e-1", photo)
    print(client.identify(photo).faces[0].match)
"""


def test_client_has_version_and_requirements_of_the_service():
    service, client = (
        tomllib.loads((ROOT / name / "pyproject.toml").read_text())["project"] for name in (".", "client")
    )
    assert client["version"] == service["version"]
    assert set(client["dependencies"]) <= set(service["dependencies"])


@pytest.mark.skipif(not ENVIRONMENT.is_dir(), reason="no .venv/client: run `make test`")
def test_client_alone_enrolls_and_identifies_in_under_30_mb(server, collection, orl):
    command = [ENVIRONMENT / "bin/python", "-I", "-c", PROGRAM, server.url, ADMIN_KEY, collection.name, orl["s1"][0]]
    assert subprocess.check_output(command, text=True) == "e-1\n"
    assert sum(path.stat().st_size for path in (ENVIRONMENT / "lib").rglob("*")) < 30_000_000
