"""Opens output files that hold names or faces, so that only their owner can read them."""

import os
import stat
from pathlib import Path
from typing import TextIO


def open_private_file(path: Path, encoding: str = "utf-8") -> TextIO:
    """Open `path` for writing with mode 0600, also if it exists. Line endings are written as given."""
    return open(path, "w", encoding=encoding, newline="", opener=_open_descriptor)


def _open_descriptor(path: str, flags: int) -> int:
    # A file whose mode cannot be changed, such as another user's, is an error and is not truncated.
    descriptor = os.open(path, flags & ~os.O_TRUNC, 0o600)
    try:
        if stat.S_ISREG(os.fstat(descriptor).st_mode):  # A device or a pipe keeps its mode.
            os.fchmod(descriptor, 0o600)
            os.ftruncate(descriptor, 0)
    except OSError as error:
        os.close(descriptor)
        raise OSError(error.errno, f"Cannot set mode 0600 ({error.strerror})", path) from None
    return descriptor
