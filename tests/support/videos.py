"""Builds test clips from the fixtures' faces."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image

FRAME_RATE = 10
FRAME_SIZE = (480, 272)


def render_frame(*faces, size=FRAME_SIZE):
    """Return an RGB frame. Each of `faces` is an ORL photo's path and the x of its left edge."""
    frame = Image.new("RGB", size, (60, 60, 60))
    for path, left in faces:
        frame.paste(Image.open(path).resize((138, 168)), (round(left), 50))
    return frame


def render_visit(path, frame_count=10, left=40, step=4):
    """Return the frames of one face that moves to the right by `step` pixels a frame."""
    return [render_frame((path, left + step * index)) for index in range(frame_count)]


def encode_video(
    frames,
    codec="libx264",
    container_format="mp4",
    *,
    frame_rate=FRAME_RATE,
    seconds=None,
    rotation=0,
    options=None,
    encoder_options=None,
    **fields,
):
    """Encode PIL `frames` at `frame_rate`, or at the times in `seconds`. `fields` are attributes of the encoder."""
    with av.open(buffer := io.BytesIO(), "w", container_format, options=options) as container:
        stream = container.add_stream(codec, frame_rate, encoder_options)
        stream.cctx.bit_rate, stream.cctx.pix_fmt = 10**6, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        time_base = stream.cctx.time_base = Fraction(1, 1000 if seconds else frame_rate)
        for name, value in fields.items():
            setattr(stream.cctx, name, value)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(frames):
            if not index:
                stream.cctx.width, stream.cctx.height = image.size
            frame = av.VideoFrame.from_ndarray(np.asarray(image.convert("RGB")))
            frame.pts, frame.time_base = round(1000 * seconds[index]) if seconds else index, time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return buffer.getvalue()
