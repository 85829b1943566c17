"""Writing a copy of a video with each track's box and name."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache
from importlib.metadata import distribution
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import av
from av.video.reformatter import Colorspace
from PIL import Image, ImageDraw, ImageFont

from mien.cli.output import escape_text
from mien.errors import InvalidRequest
from mien.imaging.video.frame import VideoFrame
from mien.schemas import Box, Track

_FORMATS_BY_SUFFIX = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
_TIME_BASE = Fraction(1, 90_000)
_FONT_PATH = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"  # Pillow's own font has only Latin letters.
_FONT_SIZE_FRACTION, _MIN_FONT_SIZE = 1 / 28, 12  # Of the frame's shorter side; in pixels.
_MATCHED_COLOR, _UNKNOWN_COLOR = (20, 130, 70), (180, 90, 0)


class FrameBoxes(NamedTuple):
    seconds: float
    boxes: Mapping[int, Box]  # By track id.


def select_container_format(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS_BY_SUFFIX:
        raise InvalidRequest(f"--annotate takes a file that ends in {', '.join(_FORMATS_BY_SUFFIX)}; got {path.name}.")
    if not path.parent.is_dir():
        raise InvalidRequest(f"--annotate: there is no directory {path.parent}.")
    return _FORMATS_BY_SUFFIX[path.suffix.lower()]


def write_annotated_video(
    file: IO[bytes],
    container_format: str,
    frames: Iterator[VideoFrame],
    frame_boxes: Sequence[FrameBoxes],
    tracks: Sequence[Track],
) -> None:
    """Encode H.264 without sound. A frame that was not analyzed gets the boxes of the one before it."""
    tracks_by_id, first_frame = {track.track_id: track for track in tracks}, next(frames)
    with av.open(file, "w", container_format) as container:
        stream = container.add_stream("libx264", options={"preset": "veryfast"})
        encoder = stream.codec_context
        (encoder.width, encoder.height), encoder.pix_fmt, encoder.time_base = first_frame.size, "yuv420p", _TIME_BASE
        encoder.colorspace, timestamp = Colorspace.ITU601, -1
        for frame in chain([first_frame], frames):
            image = Image.fromarray(frame.decode(True, 1).pixels)
            index = bisect_right(frame_boxes, frame.seconds, key=lambda each: each.seconds) - 1
            for track_id, box in frame_boxes[index].boxes.items():
                if track := tracks_by_id.get(track_id):
                    _draw_track(image, track, box)
            output_frame = av.VideoFrame.from_image(image)
            timestamp = max(timestamp + 1, round(frame.seconds / _TIME_BASE))
            output_frame.pts, output_frame.time_base = timestamp, _TIME_BASE
            container.mux(stream.encode(output_frame))
        container.mux(stream.encode())


def _draw_track(image: Image.Image, track: Track, box: Box) -> None:
    font_size = max(_MIN_FONT_SIZE, round(min(image.size) * _FONT_SIZE_FRACTION))
    draw, font, line_width = ImageDraw.Draw(image), _load_font(font_size), font_size // 6
    color, label = _MATCHED_COLOR if track.match else _UNKNOWN_COLOR, escape_text(track.match or "unknown")
    draw.rectangle((box.x, box.y, box.x + box.width, box.y + box.height), outline=color, width=line_width)
    label_width, label_height = font.getlength(label) + 2 * line_width, font_size + 2 * line_width
    left, top = max(min(box.x, image.width - label_width), 0), max(box.y - label_height, 0)
    draw.rectangle((left, top, left + label_width, top + label_height), color)
    draw.text((left + line_width, top), label, "white", font)


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(distribution("matplotlib").locate_file(_FONT_PATH)), size)
