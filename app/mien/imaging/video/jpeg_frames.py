"""Frames as JPEGs, for a live session or a preview."""

import simplejpeg

from mien.imaging.video.frame import VideoFrame


def encode_frame(frame: VideoFrame, quality: int, max_reduction: int = 1) -> bytes:
    return simplejpeg.encode_jpeg(frame.decode(True, max_reduction).pixels, quality, colorsubsampling="420")
