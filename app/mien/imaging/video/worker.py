"""The child process that decodes one upload.

The request is a pickled tuple. Each response is a line of JSON, which for a frame is followed by its planes.
"""

import io
import json
import pickle
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace

from mien.errors import MienError, UnreadableVideo, VideoTooLarge
from mien.imaging.decoder.resource_limits import set_resource_limits
from mien.imaging.video import limits
from mien.imaging.video.frame import VideoFrame
from mien.imaging.video.reader import FrameReader, open_video_file

MAX_MEMORY_BYTES = 2**30  # HEVC keeps up to 16 reference frames, of 28 MB each at the largest size in 10 bits.
_MAX_CPU_SECONDS = 300
_DURATION_TOLERANCE_SECONDS = 0.5  # An audio track often outlasts the video by a fraction of a second.


def decode_upload(data: bytes, min_interval_seconds: float, max_seconds: float) -> Iterator[VideoFrame]:
    with open_video_file(io.BytesIO(data)) as container:
        _validate_upload(FrameReader(container), max_seconds)
    with open_video_file(io.BytesIO(data)) as container:
        for frame in FrameReader(container).iterate_frames(min_interval_seconds):
            _validate_duration(frame.seconds, max_seconds)
            yield frame


def _validate_upload(reader: FrameReader, max_seconds: float) -> None:
    """Read every packet without decoding it: a browser's recording declares no duration, and a header can be wrong."""
    _validate_duration(reader.duration_seconds or 0, max_seconds)
    frame_pixels = max(1, reader.stream.codec_context.width * reader.stream.codec_context.height)
    max_frame_count = min(limits.MAX_UPLOAD_FRAMES, limits.MAX_UPLOAD_PIXELS // frame_pixels)
    first_timestamp = None
    for index, packet in enumerate(packet for packet in reader.iterate_packets() if packet.size):
        if index == max_frame_count:
            raise VideoTooLarge(
                f"The video has over {max_frame_count:,} frames, the limit at its resolution. Send a shorter one."
            )
        if packet.pts is not None and packet.time_base:
            first_timestamp = packet.pts if first_timestamp is None else first_timestamp
            _validate_duration(float((packet.pts - first_timestamp) * packet.time_base), max_seconds)
    if reader.is_truncated:
        raise UnreadableVideo("The video is incomplete: the file ends inside a frame. Copy it again.")


def _validate_duration(seconds: float, max_seconds: float) -> None:
    if seconds > max_seconds + _DURATION_TOLERANCE_SECONDS:
        raise VideoTooLarge(f"The video is longer than the limit of {max_seconds:g} s. Send a shorter one.")


def write_frames(frames: Iterator[VideoFrame]) -> None:
    """Write each of `frames` to standard output, and then the end marker or the error."""
    try:
        for frame in frames:
            _write_message(asdict(replace(frame, planes=frame.planes.shape)), frame.planes.data)  # type: ignore[arg-type]
    except MienError as error:
        _write_message({"error": error.code, "detail": error.detail})
    else:
        _write_message({})


def _write_message(header: object, payload: bytes | memoryview = b"") -> None:
    sys.stdout.buffer.write(json.dumps(header).encode() + b"\n")
    sys.stdout.buffer.write(payload)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    request = pickle.load(sys.stdin.buffer)
    set_resource_limits(MAX_MEMORY_BYTES, _MAX_CPU_SECONDS)
    write_frames(decode_upload(*request))
