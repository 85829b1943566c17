"""Blocking file operations. `AsyncClient` runs them in a worker thread."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from mien.client._requests import FilePath


def read_image_file(file: FilePath | IO[bytes]) -> bytes:
    return Path(file).read_bytes() if isinstance(file, str | os.PathLike) else file.read()


@contextmanager
def open_for_reading(path: FilePath) -> Iterator[io.BufferedReader]:
    """Unlike `open`, this does no I/O until the context is entered."""
    with Path(path).open("rb") as file:
        yield file


@contextmanager
def open_for_atomic_write(path: FilePath) -> Iterator[IO[bytes]]:
    """Yield a temporary file with mode 0600, which replaces `path` if the block raises no exception."""
    with tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".mien-") as directory:
        temporary_path = Path(directory, "archive")
        temporary_path.touch(0o600)
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)


def truncate_file(file: IO[bytes]) -> None:
    file.seek(0)
    file.truncate()
