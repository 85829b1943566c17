"""Opens an import source: a directory, a ZIP archive, or a roster with its images."""

import lzma
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

from mien.datasets import image_files
from mien.datasets.csv_reader import parse_tables
from mien.errors import ImageTooLarge, InvalidRequest, UnreadableImage
from mien.import_plan.columns import RosterOptions
from mien.import_plan.entries import ImportPlan
from mien.import_plan.files import index_archive_members, plan_files
from mien.import_plan.roster import plan_roster
from mien.importer.entries import Entry
from mien.schemas import PHOTO_BYTES

_ZIP_ENCRYPTED_FLAG = 0x1


class SourceOptions(NamedTuple):
    label_by: str | None = None
    zip_encoding: str = "utf-8"
    # These apply to a roster.
    images: Path | None = None
    encoding: str | None = None
    roster: RosterOptions = RosterOptions()


class Source(NamedTuple):
    entries: list[Entry]
    metadata_columns: tuple[str, ...]


class _ImageFiles(NamedTuple):
    paths: list[PurePosixPath] | None  # None if they are not listed.
    archive_stem: str | None
    read_file: Callable[[str], bytes]


@contextmanager
def open_source(source: Path, options: SourceOptions) -> Iterator[Source]:
    """Yield an entry for each file or row, in a stable order. Entries are readable inside the block."""
    with ExitStack() as stack:
        if _is_container(source):
            if options.images or options.encoding or options.roster != RosterOptions():
                raise InvalidRequest(
                    f"An option for columns, --images or --encoding applies to a CSV file or a workbook. {source} is "
                    "neither: use --by, or import the roster with this as --images."
                )
            files = _open_container(source, options.zip_encoding, stack)
            plan = ImportPlan(plan_files(files.paths or [], options.label_by, files.archive_stem))
        elif image_files.is_image_file(source):
            raise InvalidRequest(f"{source} is a single image. Enroll it with `mien enroll PERSON PHOTO`.")
        else:
            files = _ImageFiles(None, None, lambda name: _read_file(source.parent / name))
            if options.images:
                files = _open_container(options.images, options.zip_encoding, stack)
            tables = parse_tables(source, source.read_bytes(), options.encoding)
            plan = plan_roster(tables, options.roster, files.paths, options.label_by, files.archive_stem)
        if all(entry.error and entry.error.is_skip for entry in plan.entries):
            raise InvalidRequest(f"There are no images in {source}.")
        entries = [
            Entry(file, person, partial(files.read_file, file), dict(metadata), error)
            for file, person, metadata, error in plan.entries
        ]
        yield Source(entries, plan.metadata_columns)


def _is_container(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def _open_container(path: Path, zip_encoding: str, stack: ExitStack) -> _ImageFiles:
    if not _is_container(path):
        raise InvalidRequest(f"--images must be a directory or a ZIP archive, and {path} is neither.")
    if path.is_dir():
        paths = [PurePosixPath(file.relative_to(path).as_posix()) for file in image_files.list_files(path)]
        return _ImageFiles(paths, None, lambda name: _read_file(path / name))
    archive, lock = stack.enter_context(_open_zip(path, zip_encoding)), threading.Lock()
    members = index_archive_members(archive.namelist())
    return _ImageFiles(
        list(members),
        path.stem,
        lambda name: _read_member(archive, archive.getinfo(members[PurePosixPath(name)]), lock),
    )


def _open_zip(source: Path, encoding: str) -> ZipFile:
    try:
        return ZipFile(source, metadata_encoding=encoding)  # macOS writes UTF-8 names without the UTF-8 flag.
    except BadZipFile:
        raise InvalidRequest(f"{source} is not a ZIP archive, or is truncated.") from None
    except UnicodeDecodeError, LookupError:
        raise InvalidRequest(
            f"The file names in {source} are not valid {encoding}. Pass the code page of the system that created it: "
            "--zip-encoding cp850 for Windows in western Europe, cp437 in the United States."
        ) from None


def _read_file(path: Path) -> bytes:
    _validate_size(path.stat().st_size)
    if not path.is_file():
        raise UnreadableImage("The path is not a regular file.")
    return path.read_bytes()


def _read_member(archive: ZipFile, member: ZipInfo, lock: threading.Lock) -> bytes:
    _validate_size(member.file_size)
    if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise UnreadableImage("The ZIP archive is encrypted. Extract it, and import the directory.")
    try:
        with lock, archive.open(member) as file:
            return file.read(PHOTO_BYTES)  # A member can decompress to more than its declared size.
    except BadZipFile, EOFError, NotImplementedError, zlib.error, lzma.LZMAError:
        raise UnreadableImage(
            "The ZIP member is corrupt, or its compression method is unsupported. Extract the archive first."
        ) from None


def _validate_size(size_bytes: int) -> None:
    if size_bytes > PHOTO_BYTES:
        raise ImageTooLarge(
            f"The file has {size_bytes:,} bytes; the limit is {PHOTO_BYTES >> 20} MB. Downscale the image."
        )
