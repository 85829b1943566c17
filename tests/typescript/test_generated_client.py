"""A TypeScript client that is generated from the OpenAPI document. `make test` installs its packages."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.servers import ADMIN_KEY

PROJECT_DIRECTORY = Path(__file__).parent
MODULES = PROJECT_DIRECTORY / "node_modules"


@pytest.mark.skipif(not MODULES.is_dir(), reason="no node_modules: run `npm ci` in tests/typescript")
def test_generated_client_enrolls_identifies_and_pages_without_casts(server, collection, orl, tmp_path):
    def run_node(*arguments):
        result = subprocess.run(["node", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    for name in ("example.ts", "package.json"):
        shutil.copy(PROJECT_DIRECTORY / name, tmp_path)
    assert not re.search(r"\bas\b|\bany\b|@ts-ignore", (tmp_path / "example.ts").read_text())
    (tmp_path / "node_modules").symlink_to(MODULES)
    (tmp_path / "openapi.json").write_bytes(server.http.get("/openapi.json").content)
    run_node(MODULES / "openapi-typescript/bin/cli.js", "openapi.json", "--output", "schema.d.ts")
    run_node(
        MODULES / "typescript-7/bin/tsc",
        "example.ts",
        *["--strict", "--noEmit", "--module", "nodenext", "--types", "node"],
    )
    photos = [orl["s1"][2], *(orl[person][0] for person in ("s1", "s2", "s3"))]
    output = json.loads(run_node("example.ts", server.url, ADMIN_KEY, collection.name, *photos))
    assert output == {"match": "e-0", "people": ["e-0", "e-1", "e-2"], "code": "not_found", "resource": "person"}
