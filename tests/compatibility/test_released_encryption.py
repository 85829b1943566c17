"""A database that release 0.1.0 wrote converts whole to encryption at rest."""

import base64

from tests.compatibility.conftest import Installation, wait_until


def test_released_database_converts_whole(
    released, released_archive, database_kind, empty_database_url, assert_compatible, tmp_path
):
    installation = Installation(tmp_path, empty_database_url)
    installation.load_dump(released.read_text(f"{database_kind}.sql"))
    installation.environment["MIEN_ENCRYPTION_KEY"] = base64.b64encode(bytes(32)).decode()
    with installation.serve():
        wait_until(lambda: installation.request_json("GET", "/v1/admin/encryption")["status"] == "on")
        expected = released.read_json(f"{database_kind}.json")["responses"]
        assert_compatible(expected, {path: installation.request_json("GET", path) for path in expected})
        archive = installation.export_archive("default")
    assert archive.get_templates() == released_archive.get_templates()
    assert [face["jpeg"] for face in archive.faces] == [face["jpeg"] for face in released_archive.faces]
    assert [model["file"] for model in archive.models] == [model["file"] for model in released_archive.models]
    assert installation.run_command("encryption", "verify").returncode == 0
