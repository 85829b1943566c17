"""Camera streams from mediamtx, which must be on the PATH, at 720p and 15 frames a second.

capacity: the frame rate of the slowest stream, as streams are added.
delay: from the first frame with a face, as the camera sends it, to its webhook.
memory: the server and its decoder over one long stream.
failover: after `kill -9` of a replica.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import av
from PIL import Image

from benchmarks import faces
from benchmarks.isolation import read_tree_rss_bytes
from benchmarks.load import read_tree_cpu_seconds
from benchmarks.video import enroll_gallery
from mien.client import Client
from tests.support.cameras import RtspCamera, RtspServer, encode_camera_clip
from tests.support.receivers import WebhookReceiver
from tests.support.servers import Server, wait_until

_SIZE, _FRAME_RATE, _BIT_RATE = (1280, 720), 15, 2_000_000
_MIN_FRAME_RATE = 13.5  # Of the slowest stream, on average.
_CAMERA_COUNT, _CAMERA_OFFSET_SECONDS = 4, 3.7  # Streams share these, so that their visits do not all coincide.


def encode_clip(images: Iterator[Image.Image] | list[Image.Image]) -> bytes:
    return encode_camera_clip(images, _FRAME_RATE, bit_rate=_BIT_RATE)


def read_images(path: Path) -> Iterator[Image.Image]:
    with av.open(path) as container:
        for frame in container.decode(video=0):
            yield frame.to_image(width=_SIZE[0], height=_SIZE[1])


@contextmanager
def watch_camera(client: Client, url: str, name: str = "door") -> Iterator[None]:
    client.create_stream(name, url)
    wait_until(lambda: client.get_stream(name).state == "running")
    yield
    client.delete_stream(name)


def measure_capacity(
    server: Server, client: Client, rtsp_server: RtspServer, clip: bytes, stream_counts: list[int], seconds: float
) -> None:
    faces.print_header("Streams", "Slowest, frames/s", "Mean, frames/s", "Cores used by the service", "Held")
    with ExitStack() as stack:
        cameras = []
        for index in range(_CAMERA_COUNT):
            cameras.append(stack.enter_context(RtspCamera(rtsp_server.build_url(f"capacity-{index}"), clip)))
            time.sleep(_CAMERA_OFFSET_SECONDS)
        for stream_count in stream_counts:
            for index in range(len(list(client.streams())), stream_count):
                client.create_stream(f"camera-{index}", cameras[index % _CAMERA_COUNT].url)
            wait_until(lambda: all(stream.frame_rate for stream in client.streams()))
            time.sleep(5)
            start_cpu_seconds, start_time, samples = read_tree_cpu_seconds(server.process.pid), time.monotonic(), []
            while time.monotonic() - start_time < seconds:
                time.sleep(2)
                samples.append([stream.frame_rate for stream in client.streams()])
            core_count = (read_tree_cpu_seconds(server.process.pid) - start_cpu_seconds) / (
                time.monotonic() - start_time
            )
            rates = [statistics.fmean(each) for each in zip(*samples, strict=True)]
            is_held = min(rates) >= _MIN_FRAME_RATE
            faces.print_row(stream_count, min(rates), statistics.fmean(rates), f"{core_count:.2f}", is_held)
        for stream in list(client.streams()):
            client.delete_stream(stream.name)


def measure_delay(client: Client, rtsp_server: RtspServer, background: Image.Image, stills: list[Path]) -> None:
    """An enrolled person appears abruptly, so the first frame with a face is a usable one."""

    def render_visit(still: Path) -> Iterator[Image.Image]:
        face = Image.open(still)
        for index in range(_FRAME_RATE):
            (frame := background.copy()).paste(face, (400 + 6 * index, 150))
            yield frame

    clips, delays_ms = [encode_clip(render_visit(still)) for still in stills], []
    camera = RtspCamera(rtsp_server.build_url("delay"), encode_clip([background] * _FRAME_RATE))
    with camera, WebhookReceiver() as receiver, watch_camera(client, camera.url):
        webhook = client.create_webhook(receiver.url, types=["face.matched"])
        for clip in 2 * clips:
            time.sleep(3 + random.random())
            receiver.requests.clear()
            camera.queue.append(clip)
            [request] = wait_until(lambda: receiver.requests)
            delays_ms.append(1000 * (request.received_at - camera.clip_start_times[-1]))
        client.delete_webhook(webhook.id)
    faces.print_header("Visits", "Median delay, ms", "Longest delay, ms")
    faces.print_row(len(delays_ms), statistics.median(delays_ms), max(delays_ms))


def measure_memory(server: Server, client: Client, rtsp_server: RtspServer, clip: bytes, minutes: float) -> None:
    faces.print_header("Minutes", "Server and decoder, MB", "Events")
    with RtspCamera(rtsp_server.build_url("memory"), clip) as camera, watch_camera(client, camera.url):
        for index in range(1, 11):
            time.sleep(6 * minutes)
            event_count = sum(1 for _ in client.events(stream="door"))
            faces.print_row(index * minutes / 10, read_tree_rss_bytes(server.process.pid) / 10**6, event_count)


def measure_failover(server: Server, client: Client, rtsp_server: RtspServer, clip: bytes) -> None:
    def count_replicas() -> int:
        streams = list(client.streams())
        return len({each.replica for each in streams}) if all(each.state == "running" for each in streams) else 0

    with (
        RtspCamera(rtsp_server.build_url("failover"), clip) as camera,
        watch_camera(client, camera.url, "first"),
        watch_camera(client, camera.url, "second"),
        Server(server.data_directory) as replica,
    ):
        wait_until(lambda: count_replicas() == 2)
        time.sleep(5)
        replica.kill()
        start_time = time.monotonic()
        wait_until(lambda: count_replicas() == 1 and all(each.frame_rate for each in client.streams()))
        print(f"\nFailover: {time.monotonic() - start_time:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path, help="a clip that begins with an empty scene, beside stills/")
    parser.add_argument("--models", type=Path, help="contains YuNet and SFace")
    parser.add_argument("--engine", choices=["mslbp", "neural"], default="mslbp")
    parser.add_argument("--only", choices=["capacity", "delay", "memory", "failover"], nargs="+", default=["capacity"])
    parser.add_argument("--streams", type=int, nargs="+", default=[8, 12, 16], help="for capacity, ascending")
    parser.add_argument("--seconds", type=float, default=50, help="for each row of capacity")
    parser.add_argument("--minutes", type=float, default=20, help="for memory")
    arguments = parser.parse_args()
    stills = {path.stem: path for path in sorted((arguments.clip.parent / "stills").iterdir())}
    worker_count = os.process_cpu_count() if arguments.only == ["capacity"] else 1
    settings = {"detector": "yunet", "model_dir": arguments.models, "workers": worker_count}
    clip = encode_clip(read_images(arguments.clip))
    with (
        tempfile.TemporaryDirectory() as directory,
        RtspServer(Path(directory)) as rtsp_server,
        Server(Path(directory, "data"), **settings) as server,
    ):
        client = enroll_gallery(server, stills, engine=arguments.engine)
        if "capacity" in arguments.only:
            measure_capacity(server, client, rtsp_server, clip, arguments.streams, arguments.seconds)
        if "delay" in arguments.only:
            enrolled_stills = [stills[person.person] for person in client.people()]
            measure_delay(client, rtsp_server, next(read_images(arguments.clip)), enrolled_stills)
        if "memory" in arguments.only:
            measure_memory(server, client, rtsp_server, clip, arguments.minutes)
        if "failover" in arguments.only:
            measure_failover(server, client, rtsp_server, clip)


if __name__ == "__main__":
    main()
