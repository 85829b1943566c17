"""How long one key's costliest requests delay another key's search. Linux only.

    python -m benchmarks.isolation [--only TEXT]

Each scenario runs against one real server on loopback, while a second key searches 20 times a second. Memory is the
peak of the summed RSS of the server and its children, sampled every 10 ms. RLIMIT_DATA caps each of those processes at
2 GB; to cap their sum, run this under `systemd-run --user --scope -p MemoryMax=2G`, which counts this client too.
Exits 1 if a search fails or takes over a second, or memory exceeds 2 GB.
"""

import argparse
import base64
import json
import resource
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from skimage import data

from benchmarks import load
from tests.support import costly_images
from tests.support.images import encode_image
from tests.support.servers import CollectionClient, Server, list_child_ids

MAX_MEMORY_BYTES = 2 * 10**9
MAX_LATENCY_SECONDS = 1.0
_REQUEST_COUNT = 16
_IDENTIFY_PATH = "/v1/collections/default/identify"
_ENROLL_PATH = "/v1/collections/default/enroll"

type Client = Callable[[], str]  # Sends one request, and returns its status.


def encode_flat_image(mode: str, size: tuple[int, int], image_format: str, **options: object) -> bytes:
    """Rotated, and with no face, so that it is decoded again at every level of detail."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encode_image(Image.new(mode, size), image_format, exif=exif.tobytes(), **options)


def encode_noise(side: int, image_format: str, **options: object) -> bytes:
    pixels = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    return encode_image(Image.fromarray(pixels), image_format, **options)


def encode_tiled_faces() -> bytes:
    face = np.asarray(Image.fromarray(data.astronaut()).crop((160, 50, 290, 190)).resize((45, 48)))
    return encode_image(Image.fromarray(np.tile(face, (23, 26, 1))))


def list_images() -> Iterator[tuple[str, Callable[[], bytes]]]:
    encode_flat = encode_flat_image
    yield "WebP, 10950x10950", partial(costly_images.build_flat_webp, 10_950, 10_950)
    yield "JPEG 2000, 10950x10950", partial(costly_images.build_jpeg_2000_header, 10_950, 10_950)
    yield "JPEG 2000, 65,025 tiles", partial(costly_images.build_jpeg_2000_header, 255, 255, 1)
    yield "PNG, 2 million chunks", costly_images.build_png_of_empty_chunks
    yield "TIFF, 8 million strips", costly_images.build_tiff_of_many_strips
    yield "Baseline JPEG, 120 MP", partial(encode_flat, "RGB", (12_000, 10_000), "JPEG")
    yield "Baseline JPEG, 64 MP", partial(encode_flat, "RGB", (8000, 8000), "JPEG")
    yield "Baseline JPEG, noise", partial(encode_noise, 3000, "JPEG")
    yield "Baseline JPEG, 598 faces", encode_tiled_faces
    yield "Progressive JPEG, 64 MP", partial(encode_flat, "RGB", (8000, 8000), "JPEG", progressive=True, subsampling=0)
    yield "CMYK JPEG, 36 MP", partial(encode_flat, "CMYK", (6000, 6000), "JPEG", progressive=True)
    yield "PNG, 64 MP", partial(encode_flat, "RGB", (8000, 8000), "PNG")
    yield "PNG with alpha, 36 MP", partial(encode_flat, "RGBA", (6000, 6000), "PNG")
    yield "TIFF, 64 MP", partial(encode_flat, "RGB", (8000, 8000), "TIFF", compression="tiff_lzw", strip_size=2**30)
    yield "GIF with transparency, 36 MP", partial(encode_flat, "P", (6000, 6000), "GIF", transparency=0)
    yield "WebP, 26 MP", partial(costly_images.build_flat_webp, 5200, 5000)
    yield "AVIF, 51 MP", partial(encode_flat, "RGB", (8500, 6000), "AVIF", speed=10, subsampling="4:4:4")
    yield "JPEG 2000, 13 MP", partial(encode_flat, "RGBA", (4000, 3250), "JPEG2000")
    yield "JPEG 2000, 4,096 tiles", partial(encode_flat, "RGB", (1024, 1024), "JPEG2000", tile_size=(16, 16))
    yield "JPEG 2000, noise", partial(encode_noise, 1500, "JPEG2000")
    yield "ASCII PNM, 6 MP", lambda: b"P2 3000 2000 255 " + b"0 " * 6_000_000
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
        yield "HEIC, 64 MP", partial(encode_flat, "RGB", (8000, 8000), "HEIF", enc_params={"preset": "ultrafast"})


def build_request_head(key: str, path: str, content_type: str, declared_bytes: int) -> bytes:
    headers = f"Authorization: {key}\r\nContent-Type: {content_type}\r\nContent-Length: {declared_bytes}"
    return f"POST {path} HTTP/1.1\r\nHost: mien\r\n{headers}\r\n\r\n".encode()


def send_request(port: int, request: bytes, *, is_slow_upload: bool = False) -> str:
    """Return the status. If `is_slow_upload`, send a byte every 10 s until the response, for at most a minute."""
    with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
        try:
            connection.sendall(request)
            connection.settimeout(10 if is_slow_upload else 120)
            for _ in range(6 if is_slow_upload else 1):
                with suppress(TimeoutError):
                    return connection.recv(4096)[9:12].decode() or "closed"
                connection.sendall(b"-")
        except ConnectionError:
            return "closed"
    return "no response"


def list_scenarios(port: int, key: str, name_filter: str) -> Iterator[tuple[str, list[Client]]]:
    def build_upload(path: str, declared_bytes: int, body: bytes = b"") -> bytes:
        return build_request_head(key, path, "multipart/form-data; boundary=x", declared_bytes) + body

    send = partial(send_request, port)
    yield "64 uploads, a byte every 10 s", [partial(send, build_upload(_IDENTIFY_PATH, 1000), is_slow_upload=True)] * 64
    yield "11 uploads that declare 24 MB", [partial(send, build_upload(_IDENTIFY_PATH, 24 * 2**20))] * 11
    part = b'--x\r\nContent-Disposition: form-data; name="image"\r\n\r\n' + bytes(23 * 2**20)
    stalled = [partial(send, build_upload(path, 24 * 2**20, part)) for path in (_IDENTIFY_PATH, _ENROLL_PATH)]
    yield "32 uploads that stall at 23 MB", stalled * _REQUEST_COUNT
    body = json.dumps({"file": base64.b64encode(bytes(18 * 2**20)).decode()}).encode()
    head = build_request_head(key, "/api/v1/recognition/recognize", "application/json", len(body))
    yield "Base64 in JSON, 24 MB", [partial(send, head + body)] * _REQUEST_COUNT
    for name, build_image in list_images():
        if name_filter in name:  # Encoding takes seconds.
            image = build_image()
            # Enrollment decodes in color, which takes the most memory.
            requests = [
                load.build_request(image, key, max_faces="100"),
                load.build_request(image, key, _ENROLL_PATH, person="x"),
            ]
            yield name, [partial(send, request) for request in requests] * (_REQUEST_COUNT // 2)


def read_tree_rss_bytes(pid: int) -> int:
    with suppress(OSError):  # The process or one of its threads has exited.
        rss_bytes = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
        for child_id in list_child_ids(pid):
            with suppress(OSError):
                rss_bytes += read_tree_rss_bytes(child_id) if has_own_memory(child_id) else 0
        return rss_bytes
    return 0


def has_own_memory(pid: int) -> bool:
    """Between vfork and exec, a child reports its parent's memory."""
    return b"\0serve\0" not in Path(f"/proc/{pid}/cmdline").read_bytes()


def sample_peak_rss_bytes(pid: int, is_finished: threading.Event) -> int:
    peak_bytes = read_tree_rss_bytes(pid)
    while not is_finished.wait(0.01):
        peak_bytes = max(peak_bytes, read_tree_rss_bytes(pid))
    return peak_bytes


def run_scenario(server: Server, name: str, clients: list[Client], search: Client) -> bool:
    """Print the scenario's table row, and return whether it is within the limits."""
    is_finished, latencies, search_statuses = threading.Event(), [], Counter[str]()
    with ThreadPoolExecutor(len(clients) + 1) as executor:
        peak = executor.submit(sample_peak_rss_bytes, server.process.pid, is_finished)
        responses = [executor.submit(client) for client in clients]
        try:
            while not latencies or not all(response.done() for response in responses):
                start = time.perf_counter()
                search_statuses[search()] += 1
                latencies.append(time.perf_counter() - start)
                time.sleep(0.05)
        finally:
            is_finished.set()
    statuses = Counter(response.result() for response in responses)
    cells = [name, format_statuses(statuses), format_statuses(search_statuses), f"{1000 * max(latencies):.0f}"]
    print("|", " | ".join(cells), f"| {peak.result() / 10**6:.0f} |", flush=True)
    is_served = set(search_statuses) == {"200"} and "500" not in statuses
    return is_served and max(latencies) <= MAX_LATENCY_SECONDS and peak.result() <= MAX_MEMORY_BYTES


def format_statuses(statuses: Counter[str]) -> str:
    return ", ".join(f"{status} x{count}" for status, count in sorted(statuses.items()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="TEXT", help="run the scenarios whose name contains this")
    name_filter = parser.parse_args().only
    photo = encode_image(Image.fromarray(data.astronaut()))
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory) / "data") as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        CollectionClient(server.http).enroll("astronaut", photo)
        search = partial(
            send_request, server.port, load.build_request(photo, server.create_key_headers("identify")["Authorization"])
        )
        search()
        print("| One key sends | Its statuses | Other key's searches | Slowest, ms | Peak RSS, MB |")
        print("|---|---|---|---|---|")
        scenarios = list_scenarios(server.port, server.create_key_headers("enrol")["Authorization"], name_filter)
        results = [run_scenario(server, name, clients, search) for name, clients in scenarios if name_filter in name]
    print(f"{sum(results)} of {len(results)} scenarios are within 1 s and 2 GB.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
