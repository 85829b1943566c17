"""Demuxing and decoding with PyAV, in the calling process."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, VideoReformatter

from mien.errors import UnreadableVideo, VideoTooLarge
from mien.imaging.video.frame import VideoFrame
from mien.imaging.video.limits import MAX_FRAME_PIXELS, MAX_FRAME_SIDE

_DECODERS = ("h264", "hevc", "vp8", "vp9", "libdav1d", "mpeg4", "mjpeg")
_CODEC_NAMES = "H.264, HEVC, VP8, VP9, AV1, MPEG-4 or MJPEG"
# None of these demuxers is a playlist, and with no protocol allowed, FFmpeg cannot follow a reference in a container.
_FILE_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,flv,h264,hevc,m4v,mjpeg,mpjpeg",
    "protocol_whitelist": "none",
}
_DEFAULT_FRAME_SECONDS = 1 / 25  # For a raw stream that declares no rate.
_MIN_SPARSE_STEP = 1.75  # In frames.
_MIN_SAMPLE_ASPECT_RATIO, _MAX_SAMPLE_ASPECT_RATIO = 0.25, 4


def open_container(source: IO[bytes] | str, options: Mapping[str, str], **arguments: Any) -> InputContainer:
    """Open `source`. Probing decodes a few frames, so the choice of decoders is restricted here already."""
    return av.open(source, "r", options={"codec_whitelist": ",".join(_DECODERS), **options}, **arguments)


def open_video_file(file: IO[bytes]) -> InputContainer:
    try:
        return open_container(file, _FILE_OPTIONS)
    except av.FFmpegError:
        raise UnreadableVideo(
            "The file is not a video, or it is incomplete. Send an MP4, MOV, WebM, MKV, AVI or MPEG-TS file."
        ) from None


class FrameReader:
    """The first video stream of `container`. Raises UnreadableVideo or VideoTooLarge."""

    def __init__(self, container: InputContainer) -> None:
        streams = [each for each in container.streams.video if not each.disposition & each.disposition.attached_pic]
        if not streams:
            raise UnreadableVideo("The source has no video stream.")
        self._container, self.stream = container, streams[0]
        if self.stream.codec_context is None or self.stream.codec_context.name not in _DECODERS:
            raise UnreadableVideo(f"The video's codec is not supported. Encode it as {_CODEC_NAMES}.")
        self._decoder = self.stream.codec_context
        _validate_frame_size(self._decoder.width, self._decoder.height)
        self._decoder.thread_count = 1
        self._reformatter = VideoReformatter()
        self.is_truncated = False  # Whether the last packet so far is incomplete.

    @property
    def duration_seconds(self) -> float | None:
        """As the container declares it."""
        return self._container.duration / av.time_base if self._container.duration else None

    def iterate_packets(self) -> Iterator[av.Packet[av.VideoStream]]:
        """The last packet is empty, and flushes the decoder."""
        try:
            for packet in self._container.demux(self.stream):
                self.is_truncated = packet.is_corrupt if packet.size else self.is_truncated
                yield packet
        except av.FFmpegError as error:
            raise UnreadableVideo(f"The video cannot be read to its end: {error.strerror}.") from None

    def decode_packets(self, packets: Iterable[av.Packet[av.VideoStream]]) -> Iterator[av.VideoFrame]:
        """Skip the packets that do not decode, such as those before a recording's first keyframe."""
        for packet in packets:
            with suppress(av.FFmpegError):
                yield from packet.decode()

    def iterate_timed_frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        """Yield every frame with its time from the first. Times never decrease, even if timestamps do."""
        seconds, previous_time, frame_count = 0.0, None, 0
        default_step = float(1 / self.stream.guessed_rate) if self.stream.guessed_rate else _DEFAULT_FRAME_SECONDS
        for frame in self.decode_packets(self.iterate_packets()):
            if frame_count:
                has_step = frame.time is not None and previous_time is not None and frame.time > previous_time
                seconds += frame.time - previous_time if has_step else default_step  # type: ignore[operator]
            previous_time, frame_count = frame.time, frame_count + 1
            yield seconds, frame
        if not frame_count:
            raise UnreadableVideo("The video is damaged: none of its frames can be decoded.")

    def iterate_frames(self, min_interval_seconds: float) -> Iterator[VideoFrame]:
        """Yield frames that are at least `min_interval_seconds` apart."""
        # Frames that no other depends on need no decoding. MP4's timestamps still give the others their times.
        is_sparse = min_interval_seconds * float(self.stream.average_rate or 0) >= _MIN_SPARSE_STEP
        if is_sparse and "mp4" in self._container.format.name:
            self._decoder.options |= {"skip_frame": "noref"}
        next_seconds = 0.0
        for seconds, frame in self.iterate_timed_frames():
            if seconds >= next_seconds:
                next_seconds = seconds + min_interval_seconds
                yield self.convert_frame(frame, seconds)

    def convert_frame(self, frame: av.VideoFrame, seconds: float) -> VideoFrame:
        """Convert to yuv420p with square pixels and even sides."""
        aspect_ratio = float(self.stream.sample_aspect_ratio or 1)
        aspect_ratio = min(max(aspect_ratio, _MIN_SAMPLE_ASPECT_RATIO), _MAX_SAMPLE_ASPECT_RATIO)
        width, height = (max(2, round(side) & ~1) for side in (frame.width * aspect_ratio, frame.height))
        _validate_frame_size(width, height)
        converted = self._reformatter.reformat(frame, width, height, "yuv420p", threads=1)
        return VideoFrame(
            np.asarray(converted.to_ndarray(), np.uint8),
            seconds,
            round(frame.rotation / 90) % 4,
            converted.colorspace,
            converted.color_range == ColorRange.JPEG,
        )


def _validate_frame_size(width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS or max(width, height) > MAX_FRAME_SIDE:
        raise VideoTooLarge(
            f"The video is {width}x{height}, over the limit of {MAX_FRAME_PIXELS:,} pixels (4096x2304) or "
            f"{MAX_FRAME_SIDE:,} pixels a side. Use a smaller resolution."
        )
