import re
import socket

import httpx
import pytest

from mien.server.container import create_app
from mien.settings import Settings
from tests.support.images import enroll_people
from tests.support.servers import ADMIN_KEY, Server

PUBLIC_PATHS = {"/health/live", "/health/ready"}
IDENTIFY_ROLE_ENDPOINTS = {
    "identify-burst",
    "identify-video",
    "compare",
    "detect",
    "challenges",
    "{challenge_id}",
    "identify",
    "verify",
    "recognize",
    "key",
    "metrics",
}


@pytest.fixture(scope="module")
def operations(tmp_path_factory):
    """Every documented (method, path, role)."""
    paths = create_app(Settings(data_dir=tmp_path_factory.mktemp("app"), detector="haar")).openapi()["paths"]
    return [(method, path, spec.get("x-role")) for path, methods in paths.items() for method, spec in methods.items()]


def fill_path_parameters(path):
    return re.sub(r"{\w+}", "1", path.replace("{collection}", "default"))


def test_every_route_rejects_missing_key_or_lower_role(parametrized_server, operations):
    headers_by_role = {role: parametrized_server.create_key_headers(role) for role in ("identify", "enrol")}
    lower_roles = {"identify": [], "enrol": ["identify"], "admin": ["identify", "enrol"]}
    with httpx.Client(base_url=parametrized_server.url) as http:
        for method, path, role in operations:
            if path in PUBLIC_PATHS:
                assert http.request(method, path).status_code == 200
                continue
            for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Basic {ADMIN_KEY}"}):
                assert http.request(method, fill_path_parameters(path), headers=headers).status_code == 401, (
                    method,
                    path,
                )
            for lower_role in lower_roles[role]:
                assert (
                    http.request(method, fill_path_parameters(path), headers=headers_by_role[lower_role]).status_code
                    == 403
                ), (method, path)


def test_routes_require_expected_minimum_role(operations):
    assert {role for _, _, role in operations} >= {"identify", "enrol", "admin"}
    for method, path, role in operations:
        if path.startswith("/v1/admin"):
            assert role == "admin"
        elif role == "identify":
            reads_collection = method == "get" and path.removesuffix("/{collection}") == "/v1/collections"
            assert reads_collection or path.rpartition("/")[2] in IDENTIFY_ROLE_ENDPOINTS, path


def test_scoped_key_accesses_only_its_collection(parametrized_server, operations):
    scoped_collection = parametrized_server.create_collection()
    key_headers, http = (
        parametrized_server.create_key_headers("admin", scoped_collection.name),
        parametrized_server.http,
    )
    for method, path, _ in operations:
        if "{collection}" in path or re.match("/v1/admin/(keys|audit)|/metrics", path):
            assert http.request(method, fill_path_parameters(path), headers=key_headers).status_code == 403, (
                method,
                path,
            )
    assert http.post("/v1/collections", json={"name": "mine"}, headers=key_headers).status_code == 403
    assert [item["name"] for item in http.get("/v1/collections", headers=key_headers).json()["items"]] == [
        scoped_collection.name
    ]
    job = parametrized_server.create_collection().run_job("duplicates")
    assert http.get(f"/v1/admin/jobs/{job['id']}", headers=key_headers).status_code == 404


@pytest.mark.parametrize("path", ["/v1/collections", "/v1/collections/default/enroll"])
def test_authentication_runs_before_body_is_read(server, path):
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_candidates_beyond_threshold_are_redacted_for_identify_key(server, orl):
    collection, key_headers = enroll_people(server.create_collection(), orl, 4), server.create_key_headers("identify")
    mated_face, non_mated_face = (
        collection.post_image("identify", orl[name][0], key_headers).json()["faces"][0] for name in ("s1", "s31")
    )
    assert [candidate["person"] for candidate in mated_face["candidates"]] == ["s1"]
    assert non_mated_face["candidates"] == []
    assert collection.post_image("verify", orl["s31"][0], key_headers, person="s1").json()["distance"] is None


def test_revoked_key_is_rejected_immediately(parametrized_server):
    http = parametrized_server.http
    created_key = http.post("/v1/admin/keys", json={"role": "enroll", "name": "front door"}).json()
    key_headers = {"Authorization": f"Bearer {created_key['key']}"}
    assert http.get("/v1/key", headers=key_headers).json()["role"] == "enrol"
    assert created_key["key"] not in http.get("/v1/admin/keys").text
    http.delete(f"/v1/admin/keys/{created_key['id']}").raise_for_status()
    assert http.get("/v1/key", headers=key_headers).status_code == 401


def test_audit_log_records_key_name_and_omits_erased_person_id(parametrized_server, orl):
    collection, http = parametrized_server.create_collection(), parametrized_server.http
    created_key = http.post("/v1/admin/keys", json={"role": "enrol", "name": "desk"}).json()
    collection.post_image(
        "enroll", orl["s1"][0], {"Authorization": f"Bearer {created_key['key']}"}, person="to-be-erased"
    )
    (entry,) = http.get("/v1/admin/audit?limit=1").json()["items"]
    assert (entry["action"], entry["key_name"], entry["person"]) == ("enrol", "desk", "to-be-erased")

    http.get(f"{collection.admin_path}/export")
    http.delete(f"{collection.path}/people/to-be-erased")
    audit_response = http.get("/v1/admin/audit?limit=3")
    assert [entry["action"] for entry in audit_response.json()["items"]] == ["erase", "export", "enrol"]
    assert "to-be-erased" not in audit_response.text


def test_generated_admin_key_is_persisted_privately_and_never_logged(tmp_path, orl):
    with Server(tmp_path / "data", admin_key=None) as server:
        key_path = server.data_directory / "admin.key"
        generated_secret = key_path.read_text().strip()
        assert server.http.get("/v1/key").status_code == 401
        server.http.headers["Authorization"] = f"Bearer {generated_secret}"
        created_secret = server.create_key_headers("admin")["Authorization"].split()[1]
        collection = server.create_collection()
        collection.enroll("a-private-name", orl["s1"][0])
        collection.get_json("/people/a-private-name")
        collection.post_image("enroll", b"", person="a-private-name/")
        metrics = server.http.get("/metrics").text
    assert {
        path.stat().st_mode & 0o077 for path in (key_path, server.data_directory, server.data_directory / "mien.db")
    } == {0}
    assert not any(
        secret in server.log_path.read_text() + metrics
        for secret in (generated_secret, created_secret, "a-private-name")
    )
    assert not any(created_secret.encode() in path.read_bytes() for path in server.data_directory.glob("mien.db*"))
    with server:
        assert server.http.get("/v1/key").json()["role"] == "admin"
