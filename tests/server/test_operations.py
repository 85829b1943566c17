"""Metrics, logs, overload and shutdown."""

import json
import socket
from contextlib import suppress

import httpx

from tests.support.images import enroll_people
from tests.support.servers import ADMIN_KEY, CollectionClient, Server, wait_until


def read_metric_samples(server):
    """Return each sample's value, keyed by its name and labels."""
    lines = server.http.get("/metrics").raise_for_status().text.splitlines()
    samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name: float(value) for name, value in samples}


def test_identify_increments_metrics_and_logs_request_id(server, orl):
    collection = enroll_people(server.create_collection(), orl, 2)
    initial_samples = read_metric_samples(server)
    response = collection.post_image("identify", orl["s1"][0], {"X-Request-ID": "trace-7"})
    assert (response.headers["x-request-id"], response.headers["cache-control"]) == ("trace-7", "no-store")
    line = wait_until(
        lambda: next((line for line in server.log_path.read_text().splitlines() if "trace-7" in line), None)
    )
    assert json.loads(line)["route"] == "/v1/collections/{collection}/identify"

    samples = read_metric_samples(server)
    assert samples[f'mien_gallery_faces{{collection="{collection.name}"}}'] == 2
    counter_names = ['mien_outcomes_total{action="identify",outcome="match"}']
    counter_names += [
        f'mien_stage_seconds_count{{stage="{stage}"}}' for stage in ("decode", "find", "encode", "search")
    ]
    increments = {name: samples[name] - initial_samples.get(name, 0) for name in counter_names}
    assert increments == dict.fromkeys(counter_names, 1)


def test_server_returns_503_when_overloaded_and_drains_on_shutdown(tmp_path, orl):
    with (
        Server(tmp_path / "data", queue=1) as server,
        socket.create_connection(("127.0.0.1", server.port)) as slow_connection,
    ):
        collection = CollectionClient(server.http)
        request = httpx.Request("POST", server.url, files={"image": ("photo", orl["s1"][0].read_bytes())})
        headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        request_head = (
            f"POST {collection.path}/identify HTTP/1.1\r\nAuthorization: Bearer {ADMIN_KEY}\r\nExpect: 100-continue\r\n"
        )
        slow_connection.sendall(f"{request_head}{headers}\r\n".encode())
        assert slow_connection.recv(100).startswith(b"HTTP/1.1 100")  # This request holds the only slot.

        rejected_response = collection.post_image("identify", orl["s1"][0])
        assert (rejected_response.status_code, rejected_response.headers["retry-after"]) == (503, "1")
        assert collection.post_image("enroll", orl["s1"][0], person="s1").status_code == 201

        def is_port_closed():
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", server.port)):
                return False
            return True

        server.process.terminate()
        wait_until(is_port_closed)
        slow_connection.sendall(request.read())
        assert b'"match":"s1"' in slow_connection.makefile("rb").read()
    assert json.loads(server.log_path.read_text().splitlines()[-1])["status"] == 200  # Flushed on exit.
