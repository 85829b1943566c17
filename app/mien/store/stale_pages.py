"""Finding and zeroing the stale copies of rows in SQLite's pages. Offsets are from https://sqlite.org/fileformat.html.

When SQLite rebalances a B-tree, it can leave the bytes of moved rows in a page's unallocated region, between the cell
pointers and the cell contents. `secure_delete` does not reach them, and the only SQL that does is a VACUUM of the whole
file. SQLite never reads that region, so zeroing it changes no data, even if a crash interrupts the write.
"""

import os
import struct
import threading
from collections.abc import Iterable, Iterator
from io import FileIO
from pathlib import Path

_FILE_HEADER_BYTES = 100
_WAL_HEADER = struct.Struct(">8xI4x8s8x")  # The page size and the salt.
_FRAME_HEADER = struct.Struct(">II8s8x")  # The page number, a nonzero number if it commits, and the salt.
_PAGE_HEADER = struct.Struct(">B2xHH")  # The type, the number of cells and the start of their contents.
_HEADER_BYTES_BY_PAGE_TYPE = {2: 12, 5: 12, 10: 8, 13: 8}  # Interior and leaf pages of indexes and tables.
_MAX_PAGE_BYTES = 2**16
# An overflow or freelist page begins with a page number. Below this, its first byte cannot be a B-tree page's type.
_MAX_PAGE_COUNT = 2**25
_LOCK_BYTE_OFFSET = 2**30  # The page here holds no data, and Windows refuses to read it.

# Closing any descriptor of a file releases all of a process's POSIX locks on it, SQLite's too. So these stay open.
_open_files: dict[tuple[int, int], FileIO] = {}
_open_files_lock = threading.Lock()  # Also guards their positions.


def find_stale_region(page: bytes) -> slice | None:
    """Return the unallocated region of a B-tree page, if it is not all zeros."""
    page_type, cell_count, content_start = _PAGE_HEADER.unpack_from(page)
    if page_type not in _HEADER_BYTES_BY_PAGE_TYPE:  # That includes page 1, which holds only the schema.
        return None
    start, end = _HEADER_BYTES_BY_PAGE_TYPE[page_type] + 2 * cell_count, content_start or _MAX_PAGE_BYTES
    return slice(start, end) if start < end <= len(page) and page[start:end] != bytes(end - start) else None


class WalScanner:
    """Reads each frame of the write-ahead log once. For use under the write lock."""

    def __init__(self, database_path: Path) -> None:
        self.path = database_path.with_name(f"{database_path.name}-wal")
        self.position = (b"", _WAL_HEADER.size)  # The salt of the log, and the offset up to which it has been handled.

    def get_size_bytes(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def scan_new_frames(self) -> tuple[set[int], tuple[bytes, int]]:
        """Return the numbers of the stale pages after `position`, and the next position."""
        page_numbers: set[int] = set()
        if self.get_size_bytes() < _WAL_HEADER.size:
            return page_numbers, self.position
        with self.path.open("rb") as file:  # SQLite takes no lock on this file.
            page_bytes, salt = _WAL_HEADER.unpack(file.read(_WAL_HEADER.size))
            offset = file.seek(self.position[1] if salt == self.position[0] else _WAL_HEADER.size)
            while len(frame := file.read(_FRAME_HEADER.size + page_bytes)) == _FRAME_HEADER.size + page_bytes:
                page_number, is_commit, frame_salt = _FRAME_HEADER.unpack_from(frame)
                if frame_salt != salt:
                    break
                if find_stale_region(frame[_FRAME_HEADER.size :]):
                    page_numbers.add(page_number)
                if is_commit:  # The frames of a transaction that was rolled back are overwritten by the next.
                    offset = file.tell()
        return page_numbers, (salt, offset)


class PageFile:
    """The pages of the main database file."""

    def __init__(self, path: Path) -> None:
        status = path.stat()
        with _open_files_lock:
            if (identity := (status.st_dev, status.st_ino)) not in _open_files:
                _open_files[identity] = FileIO(path, "r+")
        self._file = _open_files[identity]
        header = self._read_bytes(0, _FILE_HEADER_BYTES)
        page_bytes = int.from_bytes(header[16:18])
        self._page_bytes = _MAX_PAGE_BYTES if page_bytes == 1 else page_bytes
        self.page_count = status.st_size // self._page_bytes
        # Reserved bytes may hold a checksum, and auto-vacuum adds pages that look like B-tree pages.
        has_reserved_bytes, has_auto_vacuum = header[20] != 0, any(header[52:56])
        self.is_supported = not has_reserved_bytes and not has_auto_vacuum and self.page_count < _MAX_PAGE_COUNT

    def find_stale_pages(self, page_numbers: Iterable[int]) -> Iterator[tuple[int, slice]]:
        """Yield the number and stale region of each page that has one. Without the write lock, that is a hint."""
        for page_number in page_numbers:
            offset = (page_number - 1) * self._page_bytes
            page = b"" if offset == _LOCK_BYTE_OFFSET else self._read_bytes(offset, self._page_bytes)
            if len(page) == self._page_bytes and (region := find_stale_region(page)):
                yield page_number, region

    def zero_stale_regions(self, page_numbers: Iterable[int]) -> None:
        """The caller is in a write transaction on an empty write-ahead log, so nothing else can write to the file."""
        assert self.is_supported
        for page_number, region in self.find_stale_pages(page_numbers):
            with _open_files_lock:
                self._file.seek((page_number - 1) * self._page_bytes + region.start)
                self._file.write(bytes(region.stop - region.start))
        os.fsync(self._file.fileno())

    def _read_bytes(self, offset: int, byte_count: int) -> bytes:
        with _open_files_lock:
            self._file.seek(offset)
            return self._file.read(byte_count)
