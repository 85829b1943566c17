"""The pool of decoder processes, which grows to one for each concurrently decoding thread."""

import atexit
import json
import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.errors import ImageTooLarge, Unavailable, UnreadableImage
from mien.imaging.decoder.cost import OUT_OF_MEMORY_EXIT_CODE, CostProfile

_HEADER_CPU_SECONDS = 1
_DECODE_CPU_SECONDS = 20
_EXIT_TIMEOUT_SECONDS = 5
_BASE_MEMORY_BYTES = 64 * 2**20  # For libraries loaded on first use, their threads' stacks, and metadata.
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",  # Each further arena reserves 64 MB of the address space that is limited.
    "MALLOC_MMAP_THRESHOLD_": str(2**22),  # An idle child returns a large image's memory to the system.
    "MALLOC_TRIM_THRESHOLD_": str(2**24),
}

_idle_workers: deque[subprocess.Popen[bytes]] = deque()


class DecodedImage(NamedTuple):
    pixels: NDArray[np.uint8]  # Upright, (height, width) or (height, width, 3).
    reduction: int  # The factor by which `pixels` is downscaled.
    size: tuple[int, int]  # The width and height of the upright original.


def read_header(data: bytes) -> tuple[tuple[int, int], CostProfile, bool]:
    """Return the image's size, its cost profile and whether it is a JPEG."""
    response = _call_worker("read_header", 2 * len(data), _HEADER_CPU_SECONDS, data)
    return tuple(response["size"]), CostProfile(*response["profile"]), response["is_jpeg"]


def decode_image(data: bytes, color: bool, reduction: int, memory_bytes: int) -> DecodedImage:
    """`memory_bytes` is the estimate from the header. It limits the child even if the header understates the size."""
    response = _call_worker("decode", memory_bytes, _DECODE_CPU_SECONDS, data, color, reduction)
    return DecodedImage(response["pixels"], response["reduction"], tuple(response["size"]))


def start_worker(module_name: str, pipe_bytes: int = -1) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module_name],
        pipesize=pipe_bytes,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # libtiff's warnings quote the file.
        env={name: value for name, value in os.environ.items() if not name.startswith("MIEN_")}
        | _ENVIRONMENT
        | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        process_group=0,  # Ctrl-C lets requests finish. The child exits when its standard input closes.
    )


@atexit.register
def stop_idle_workers() -> None:
    while _idle_workers:
        stop_worker(_idle_workers.pop())


def _call_worker(operation: str, memory_bytes: int, cpu_seconds: int, *arguments: object) -> dict[str, Any]:
    worker = _acquire_worker()
    try:
        response = _send_request(worker, (operation, _BASE_MEMORY_BYTES + memory_bytes, cpu_seconds, arguments))
    except BaseException as error:
        if isinstance(error, EOFError | OSError):
            with suppress(subprocess.TimeoutExpired):
                worker.wait(_EXIT_TIMEOUT_SECONDS)
            exit_code = worker.returncode
            stop_worker(worker)
            raise _build_exit_error(exit_code, cpu_seconds) from None
        stop_worker(worker)
        raise
    _idle_workers.append(worker)
    if "error" in response:
        raise (ImageTooLarge if response["error"] == ImageTooLarge.code else UnreadableImage)(response["detail"])
    return response


def _acquire_worker() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while (worker := _idle_workers.pop()).poll() is not None:
            stop_worker(worker)
        return worker
    return start_worker("mien.imaging.decoder.worker")


def _send_request(worker: subprocess.Popen[bytes], request: object) -> dict[str, Any]:
    requests, responses = worker.stdin, worker.stdout
    assert requests and responses
    pickle.dump(request, requests)
    requests.flush()
    if not (line := responses.readline()):
        raise EOFError
    response: dict[str, Any] = json.loads(line)
    if "shape" in response:
        pixels = response["pixels"] = np.empty(response["shape"], np.uint8)
        if responses.readinto(pixels) != pixels.nbytes:  # type: ignore[attr-defined]
            raise EOFError
    return response


def _build_exit_error(exit_code: int | None, cpu_seconds: int) -> Exception:
    if sys.platform != "win32":
        if exit_code == -signal.SIGPROF:
            return ImageTooLarge(f"The image takes over {cpu_seconds} s of CPU time to read. Save it as a JPEG.")
        if exit_code in (-signal.SIGKILL, -signal.SIGTERM):
            return Unavailable("The decoder process was stopped. Try again shortly.")
    if exit_code == OUT_OF_MEMORY_EXIT_CODE:
        return ImageTooLarge("The image needs more memory to read than its declared size requires. Save it as a JPEG.")
    if exit_code == 1:  # An uncaught exception, such as a failed import.
        return RuntimeError(
            "The decoder process failed. Run `python -m mien.imaging.decoder.worker` to see if it starts."
        )
    return UnreadableImage("The image is damaged: its decoder crashed.")


def stop_worker(worker: subprocess.Popen[bytes]) -> None:
    worker.kill()
    with suppress(OSError), worker:  # Closes the pipes, and waits.
        pass


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle_workers.clear)  # Two processes must not share a child's pipes.
