"""A raw-socket HTTP client, with little enough overhead to share two cores with the server under test."""

import os
import selectors
import socket
import time
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path
from statistics import median

import httpx

from tests.support.servers import list_child_ids

_RECEIVE_BYTES = 2**16


def build_request(
    photo: bytes, authorization: str, path: str = "/v1/collections/default/identify", **form: str
) -> bytes:
    request = httpx.Request("POST", f"http://127.0.0.1{path}", files={"image": ("photo.jpg", photo)}, data=form)
    headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    return f"POST {path} HTTP/1.1\r\nAuthorization: {authorization}\r\n{headers}\r\n".encode() + request.read()


def open_connection(port: int) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def read_response(connection: socket.socket) -> bytes:
    data = connection.recv(_RECEIVE_BYTES)
    while True:
        head, separator, body = data.partition(b"\r\n\r\n")
        if separator and len(body) >= int(head.partition(b"content-length: ")[2].split()[0]):
            assert head.startswith(b"HTTP/1.1 20"), data
            return body
        data += connection.recv(_RECEIVE_BYTES)


def send_sequentially(port: int, requests: Sequence[bytes]) -> tuple[list[float], list[bytes]]:
    """Return each request's latency in milliseconds, and each response body."""
    latencies_ms, responses = [], []
    with open_connection(port) as connection:
        for data in requests:
            start = time.perf_counter()
            connection.sendall(data)
            responses.append(read_response(connection))
            latencies_ms.append(1000 * (time.perf_counter() - start))
    return latencies_ms, responses


def measure_throughput(port: int, requests: Sequence[bytes], client_count: int, duration_seconds: float) -> float:
    """Return responses per second under a closed-loop load: each client has one request in flight."""
    request_cycle, selector, response_count = cycle(requests), selectors.DefaultSelector(), 0
    connections = [open_connection(port) for _ in range(client_count)]
    for connection in connections:
        selector.register(connection, selectors.EVENT_READ, connection)
        connection.sendall(next(request_cycle))
    start = time.perf_counter()
    while (elapsed_seconds := time.perf_counter() - start) < duration_seconds:
        for selector_key, _ in selector.select():
            read_response(selector_key.data)
            selector_key.data.sendall(next(request_cycle))
            response_count += 1
    for connection in connections:
        read_response(connection)
        connection.close()
    return response_count / elapsed_seconds


def measure_median_ms(operation: Callable[[], object], repeat_count: int = 15) -> float:
    """Return the median duration of `operation`, in milliseconds."""
    latencies_ms = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        operation()
        latencies_ms.append(1000 * (time.perf_counter() - start))
    return median(latencies_ms)


def read_tree_cpu_seconds(pid: int) -> float:
    """Return the CPU time of a process and of its children, running or ended."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(read_tree_cpu_seconds, list_child_ids(pid)))


def read_memory_mb(pid: int, field: str = "VmRSS") -> float:
    """Return a process's resident memory, or with VmHWM its peak. Linux only."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024
