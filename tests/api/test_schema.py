"""Schemathesis against a real server. EXAMPLES=100 runs a longer test."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.images import enroll_people
from tests.support.servers import ADMIN_KEY, CollectionClient, Server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Path parameters are mostly existing names. Otherwise, nearly every response would be a 404.
CONFIG = """
[dictionaries.collections]
values = ["default"]
[dictionaries.people]
values = ["s1", "s2", "s3"]
[parameters]
"path.collection" = { dictionary = "collections", probability = 0.8 }
"path.person" = { dictionary = "people", probability = 0.5 }
"""


def test_fuzzed_requests_get_no_500_and_responses_match_schema(create_database_url, tmp_path, orl):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    with Server(tmp_path / "data", database_url=create_database_url()) as server:
        enroll_people(CollectionClient(server.http), orl, 3)
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        command += ["--header", f"Authorization: Bearer {ADMIN_KEY}", "--checks", CHECKS, "--seed", "1"]
        # A webhook would make the server connect to a generated host, and the event stream has no end.
        command += ["--exclude-operation-id", "create_webhook", "--exclude-operation-id", "stream_events"]
        command += ["--exclude-operation-id", "create_stream"]  # As for a webhook.
        command += [
            "--phases",
            os.environ.get("PHASES", "examples,fuzzing"),
            "--max-examples",
            os.environ.get("EXAMPLES", "8"),
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert '"error"' not in server.log_path.read_text()
