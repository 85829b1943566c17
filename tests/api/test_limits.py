"""Per-key quotas, and the minimum transfer rate."""

import asyncio
import socket
from contextlib import ExitStack

import pytest
from fastapi import HTTPException

from mien.api import transfer
from mien.api.limits import ConcurrencyLimiter
from tests.support.servers import wait_until

FORM_START = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'


def start_upload(stack, server, path, key_headers, declared_bytes=24 * 2**20):
    """Send a request's headers. Return the connection and the status, which is 100 if it got a slot."""
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=60))
    headers = {**key_headers, "Host": "mien", "Expect": "100-continue", "Content-Length": declared_bytes}
    headers["Content-Type"] = "multipart/form-data; boundary=x"
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    connection.sendall("\r\n".join(lines).encode())
    return connection, int(connection.recv(4096).split()[1])


def test_idle_uploads_use_only_their_own_keys_slots(server, collection, orl):
    key_headers = server.create_key_headers("identify")
    with ExitStack() as stack:
        statuses = [start_upload(stack, server, f"{collection.path}/identify", key_headers)[1] for _ in range(66)]
        assert statuses == [100] * 64 + [503] * 2
        assert collection.post_image("identify", orl["s1"][0]).status_code == 200
    wait_until(lambda: collection.post_image("identify", orl["s1"][0], key_headers).status_code == 200)


def test_received_bytes_use_only_their_own_keys_quota(server, collection, orl):
    key_headers, large_photo = server.create_key_headers("identify"), orl["s1"][0].read_bytes() + bytes(20 * 2**20)
    with ExitStack() as stack:
        for _ in range(8):
            connection, _ = start_upload(stack, server, f"{collection.path}/identify", key_headers)
            connection.sendall(FORM_START + bytes(23 * 2**20))
        wait_until(
            lambda: collection.post_image("identify", large_photo, key_headers).json().get("code") == "unavailable"
        )
        assert collection.post_image("identify", large_photo).status_code == 200
    wait_until(lambda: collection.post_image("identify", large_photo, key_headers).status_code == 200)


def test_slow_upload_and_slow_restore_get_408(server, collection):
    key_headers = server.create_key_headers("admin")
    with ExitStack() as stack:
        paths = [f"{collection.path}/identify", f"{collection.admin_path}/restore"]
        connections = [start_upload(stack, server, path, key_headers)[0] for path in paths]
        for connection in connections:
            connection.sendall(b"-")
        for connection in connections:
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")  # Reads until the server closes.


def test_unread_exports_use_only_their_own_keys_slots(server, collection):
    key_headers, path = server.create_key_headers("admin"), f"{collection.admin_path}/export"
    with ExitStack() as stack:
        for _ in range(3):
            connection = stack.enter_context(socket.socket())
            # With small segments and a small window, the kernel buffers much less than the archive's size.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.connect(("127.0.0.1", server.port))
            request = f"GET {path} HTTP/1.1\r\nHost: mien\r\nAuthorization: {key_headers['Authorization']}\r\n\r\n"
            connection.sendall(request.encode())
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert server.http.get(path, headers=key_headers).status_code == 503
        assert server.http.get(path).status_code == 200
    wait_until(lambda: server.http.get(path, headers=key_headers).status_code == 200)


def test_large_uploads_are_read_round_robin_by_key():
    async def run_scenario():
        limiter, order = ConcurrencyLimiter(64, 2**30), []

        async def upload_body(key_id):
            async def receive():
                order.append(key_id)
                return {"body": bytes(2**17)}

            with limiter.acquire_slot(key_id) as slot:
                receive_limited = transfer.limit_body(receive, 2**25, slot)
                for _ in range(5):
                    await receive_limited()

        await asyncio.gather(*map(upload_body, "a" * 20 + "b"))
        return "".join(order[21:])  # Each upload's first read is immediate.

    assert asyncio.run(run_scenario())[:12].count("b") == 4


def test_slot_releases_its_request_and_bytes_when_moved():
    limiter, load_waiters = ConcurrencyLimiter(1, 90), ConcurrencyLimiter(1, 90)
    with limiter.acquire_slot(7) as slot:
        slot.add_body_bytes(90)
        with pytest.raises(HTTPException):
            limiter.acquire_slot(7)
        slot.move_to(load_waiters, (7, "large"))
        with limiter.acquire_slot(7) as second_slot:
            second_slot.add_body_bytes(90)
        with pytest.raises(HTTPException):
            load_waiters.acquire_slot((7, "large"))
    with load_waiters.acquire_slot((7, "large")) as slot:
        slot.add_body_bytes(90)
