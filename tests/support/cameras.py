"""Real cameras on loopback: clips published to a mediamtx RTSP server, and MJPEG over HTTP."""

import io
import json
import shutil
import subprocess
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av

from tests.support.servers import find_free_port, wait_for_listener
from tests.support.videos import FRAME_RATE, encode_video

CAMERA_PASSWORD = "camera@secret"


def encode_camera_clip(frames, frame_rate=FRAME_RATE, **fields):
    """Encode as a camera does: no B-frames, and a keyframe every two seconds."""
    options = {"preset": "veryfast"}
    return encode_video(
        frames, frame_rate=frame_rate, max_b_frames=0, gop_size=2 * frame_rate, encoder_options=options, **fields
    )


class RtspServer:
    """mediamtx, with one user. It runs while it is entered."""

    def __init__(self, directory):
        self.port = find_free_port()
        self._configuration_path = directory / "mediamtx.yml"
        permissions = [{"action": "publish"}, {"action": "read"}]
        configuration = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": "admin", "pass": CAMERA_PASSWORD, "permissions": permissions}],
            "paths": {"all_others": {}},
        }
        self._configuration_path.write_text(json.dumps(configuration))

    def build_url(self, path, password=CAMERA_PASSWORD):
        return f"rtsp://admin:{password.replace('@', '%40')}@127.0.0.1:{self.port}/{path}"

    def __enter__(self):
        self._process = subprocess.Popen([shutil.which("mediamtx"), self._configuration_path])
        wait_for_listener(self._process, self.port)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()


class RtspCamera:
    """While it is entered, publishes the clips in `queue`, and otherwise repeats `idle_clip`, in real time."""

    def __init__(self, url, idle_clip):
        self.url, self.idle_clip = url, idle_clip
        self.queue = deque()
        self.clip_start_times = []  # When each clip from `queue` began.

    def __enter__(self):
        self._stop_requested, self._has_started = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._publish_clips, daemon=True)
        self._thread.start()
        assert self._has_started.wait(30)
        return self

    def __exit__(self, *_):
        self._stop_requested.set()
        self._thread.join()

    def _publish_clips(self):
        with av.open(self.url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as output:
            with av.open(io.BytesIO(self.idle_clip)) as container:
                stream = output.add_stream_from_template(container.streams.video[0])
            start_time, timestamp = time.time(), 0
            while True:
                is_idle = not self.queue
                with av.open(io.BytesIO(self.idle_clip if is_idle else self.queue.popleft())) as container:
                    for index, packet in enumerate(each for each in container.demux(video=0) if each.size):
                        if self._stop_requested.wait(start_time + float(timestamp * packet.time_base) - time.time()):
                            return
                        if not is_idle and not index:
                            self.clip_start_times.append(time.time())
                        packet.pts = packet.dts = timestamp
                        timestamp, packet.stream = timestamp + packet.duration, stream
                        output.mux(packet)
                        self._has_started.set()


@contextmanager
def serve_mjpeg(get_jpeg):
    """Yield the URL of a camera that sends `get_jpeg()` at FRAME_RATE."""
    stop_requested = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(ConnectionError):
                while not stop_requested.wait(1 / FRAME_RATE):
                    header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(
                        jpeg := get_jpeg()
                    )
                    self.wfile.write(header + jpeg + b"\r\n")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/video"
        finally:
            stop_requested.set()
            server.shutdown()
