"""The child process that reads one camera stream. It answers each request with the newest frame.

One thread reads packets as they arrive, so that none wait in the socket. A keyframe replaces the packets that have not
been decoded yet, so a process that falls behind skips frames instead of lagging.
"""

import errno
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator

import av

from mien.errors import UnreadableVideo
from mien.imaging.decoder.resource_limits import set_resource_limits
from mien.imaging.video.frame import VideoFrame
from mien.imaging.video.reader import FrameReader, open_container
from mien.imaging.video.worker import MAX_MEMORY_BYTES, write_frames

_NETWORK_TIMEOUT_SECONDS = 10
_FRAME_TIMEOUT_SECONDS = 30  # It must exceed a camera's keyframe interval.
_WATCHDOG_SECONDS = 90  # Without a frame or a request for this long, the process ends, even inside FFmpeg.
_MAX_QUEUED_BYTES = 2**25
_NICENESS = 5  # Requests come first.
_PROBE_OPTIONS = {"analyzeduration": "500000", "fpsprobesize": "0"}
_RTSP_OPTIONS = {"protocol_whitelist": "tcp,tls", "rtsp_transport": "tcp", "allowed_media_types": "video"}
_HTTP_OPTIONS = {"protocol_whitelist": "http,https,tcp,tls"}


class _PacketQueue:
    def __init__(self, reader: FrameReader) -> None:
        self._condition = threading.Condition()
        self._packets: list[av.Packet[av.VideoStream]] = []
        self._byte_count = 0
        self._has_ended = False
        threading.Thread(target=self._read_packets, args=[reader], daemon=True).start()

    def take_packets(self) -> list[av.Packet[av.VideoStream]]:
        """Wait for packets, and return all. Raises UnreadableVideo once the stream has ended."""
        with self._condition:
            self._condition.wait_for(lambda: self._packets or self._has_ended)
            packets, self._packets, self._byte_count = self._packets, [], 0
        if not packets:
            raise UnreadableVideo(f"The camera closed the stream, or sent nothing for {_NETWORK_TIMEOUT_SECONDS} s.")
        return packets

    def _read_packets(self, reader: FrameReader) -> None:
        try:
            for packet in reader.iterate_packets():
                with self._condition:
                    if packet.is_keyframe or self._byte_count > _MAX_QUEUED_BYTES:
                        self._packets, self._byte_count = [], 0
                    self._packets.append(packet)
                    self._byte_count += packet.size
                    self._condition.notify()
        finally:
            with self._condition:
                self._has_ended = True
                self._condition.notify()


def decode_stream(url: str) -> Iterator[VideoFrame]:
    container_format, options = ("rtsp", _RTSP_OPTIONS) if url.startswith("rtsp") else ("mpjpeg", _HTTP_OPTIONS)
    deadline = time.monotonic() + _NETWORK_TIMEOUT_SECONDS
    try:
        container = open_container(
            url, _PROBE_OPTIONS | options, format=container_format, timeout=_NETWORK_TIMEOUT_SECONDS
        )
    except av.FFmpegError as error:
        if time.monotonic() >= deadline:  # The RTSP demuxer reports a timeout as invalid data.
            raise UnreadableVideo(f"The camera did not answer within {_NETWORK_TIMEOUT_SECONDS} s.") from None
        # Only `strerror`, because the whole message quotes the URL.
        is_vague = error.errno == errno.EIO or isinstance(error, av.InvalidDataError)
        hint = " Check the host's name, any TLS certificate, and that it serves RTSP or MJPEG." if is_vague else ""
        raise UnreadableVideo(f"The stream cannot be opened: {error.strerror}.{hint}") from None
    reader = FrameReader(container)
    queue, start_time = _PacketQueue(reader), time.monotonic()
    while True:
        frame = _decode_newest_frame(reader, queue)
        yield reader.convert_frame(frame, time.monotonic() - start_time)
        _reset_watchdog()
        pickle.load(sys.stdin.buffer)  # The next request. It raises EOFError if the server has died.


def _decode_newest_frame(reader: FrameReader, queue: _PacketQueue) -> av.VideoFrame:
    deadline = time.monotonic() + _FRAME_TIMEOUT_SECONDS
    while not (frames := deque(reader.decode_packets(queue.take_packets()), maxlen=1)):
        if time.monotonic() > deadline:
            raise UnreadableVideo(f"No frame of the stream could be decoded for {_FRAME_TIMEOUT_SECONDS} s.")
    return frames[0]


def _reset_watchdog() -> None:
    if sys.platform != "win32":
        signal.alarm(_WATCHDOG_SECONDS)


if __name__ == "__main__":
    stream_url = pickle.load(sys.stdin.buffer)
    os.environ.pop("http_proxy", None)  # FFmpeg would send the camera's password through it.
    set_resource_limits(MAX_MEMORY_BYTES, 0)
    if sys.platform != "win32":
        os.nice(_NICENESS)
    _reset_watchdog()
    try:
        write_frames(decode_stream(stream_url))
    finally:
        os._exit(0)  # The reading thread may be inside FFmpeg, whose state finalization would free.
