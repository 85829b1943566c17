"""The child process: serves requests from standard input until it closes.

A request is a pickled tuple, as `pool.py` writes it. A response is a line of JSON, so that the parent unpickles nothing
from a process that parses untrusted files. The response to `decode` is followed by the pixels.
"""

import json
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from PIL import AvifImagePlugin, Image

from mien.errors import ImageTooLarge, UnreadableImage
from mien.imaging.decoder.cost import OUT_OF_MEMORY_EXIT_CODE
from mien.imaging.decoder.header import read_header
from mien.imaging.decoder.pixels import decode_image
from mien.imaging.decoder.resource_limits import set_resource_limits

_CHUNK_PIXELS = 2**20  # Pixels are written in chunks, so that the child never holds a second copy.


def serve_requests() -> None:
    Image.MAX_IMAGE_PIXELS = None  # Each profile has its own limit.
    warnings.simplefilter("ignore")  # Pillow warns of metadata that nothing here reads.
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1  # One request uses one core.
    try:
        while True:
            _serve_request(sys.stdin.buffer, sys.stdout.buffer)
            sys.stdout.buffer.flush()
    except EOFError:
        return
    except MemoryError:
        os._exit(OUT_OF_MEMORY_EXIT_CODE)  # There may be no memory for a response, and the heap is fragmented.


def _serve_request(requests: IO[bytes], responses: IO[bytes]) -> None:
    operation, memory_bytes, cpu_seconds, arguments = pickle.load(requests)
    try:
        with _limit_resources(memory_bytes, cpu_seconds):
            if operation == "read_header":
                _write_json(responses, read_header(*arguments)._asdict())
                return
            image, reduction, size = decode_image(*arguments)
    except (UnreadableImage, ImageTooLarge) as error:
        _write_json(responses, {"error": error.code, "detail": error.detail})
        return
    shape = (image.height, image.width) if image.mode == "L" else (image.height, image.width, 3)
    _write_json(responses, {"shape": shape, "reduction": reduction, "size": size})
    row_count = max(1, _CHUNK_PIXELS // image.width)
    for top in range(0, image.height, row_count):
        responses.write(image.crop((0, top, image.width, min(top + row_count, image.height))).tobytes())


def _write_json(responses: IO[bytes], value: object) -> None:
    responses.write(json.dumps(value).encode() + b"\n")


@contextmanager
def _limit_resources(memory_bytes: int, cpu_seconds: float) -> Iterator[None]:
    set_resource_limits(memory_bytes, cpu_seconds)
    try:
        yield
    finally:
        set_resource_limits(None, 0)


if __name__ == "__main__":
    serve_requests()
