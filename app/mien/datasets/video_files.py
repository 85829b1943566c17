"""Tells a video file from an image."""

import re
from pathlib import Path

_SUFFIX = re.compile(r"\.(3gp|avi|flv|h26[45]|hevc|m2?ts|m4v|mjpe?g|mkv|mov|mp4|ts|webm)", re.IGNORECASE)
# MP4 and QuickTime, except for the brands of HEIC and AVIF; Matroska and WebM; AVI; FLV.
_SIGNATURE = re.compile(rb".{4}ftyp(?!hei|hev|mif|msf|avi)|\x1a\x45\xdf\xa3|RIFF.{4}AVI |FLV", re.DOTALL)
_SIGNATURE_BYTES = 12


def is_video_file(path: Path) -> bool:
    if _SUFFIX.fullmatch(path.suffix):
        return True
    if not path.is_file():  # Reading from a pipe would consume the start of its image.
        return False
    with path.open("rb") as file:
        return bool(_SIGNATURE.match(file.read(_SIGNATURE_BYTES)))
