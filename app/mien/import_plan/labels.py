"""Derives person ids from image paths in a directory or a ZIP archive. `label_by` is the value of `--by`."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from mien.datasets.image_files import is_image_file
from mien.errors import InvalidRequest
from mien.import_plan.entries import NOT_AN_IMAGE, EntryError, build_person_error

# Windows and macOS append these to a duplicate file name.
_COPY_SUFFIX_PATTERN = re.compile(r"( \(\d{1,3}\)| - Copy| copy( \d+)?)+$")
_NUMBERED_STEM_PATTERN = re.compile(r"(?P<prefix>.*[^ _.-])[ _.-]+(?P<number>\d+)")
_NUMERIC_FILE_NAME_PATTERN = re.compile(r"\d{1,2}\.\w+")
_CAMERA_NAME_PATTERN = re.compile(r"(IMG|DSC[FN]?|PXL|GOPR|DJI)[_-]?\d{4}|Screen ?shot|WhatsApp Image", re.IGNORECASE)
_MAX_FIRST_SEQUENCE_NUMBER = 2

_NO_DIRECTORY_ERROR = build_person_error("The file is not in a subdirectory. Move it to one named with the person id.")
_NESTED_DIRECTORY_ERROR = build_person_error(
    "The file is in nested directories. Select the one that is the person id: --by folder or --by top-folder."
)
_CAMERA_NAME_ERROR = build_person_error(
    "The file name is auto-generated. Rename the file, or move it to a directory named with the person id."
)
_AMBIGUOUS_NUMBER_ERROR = build_person_error(
    "The trailing number may be part of the id, since no file with this prefix is numbered 1 or 2. "
    "Append _1 to the file name, or use --by file."
)


class Label(NamedTuple):
    person: str = ""
    error: EntryError | None = None


def derive_labels(paths: list[PurePosixPath], label_by: str | None) -> list[Label]:
    labels = [_derive_label(path, label_by) for path in paths]
    return _strip_sequence_numbers(labels) if label_by == "numbered-file" else labels


def _derive_label(path: PurePosixPath, label_by: str | None) -> Label:
    directories = path.parts[:-1]
    if not is_image_file(path):
        return Label(error=NOT_AN_IMAGE)
    if label_by in ("folder", "top-folder") or (label_by is None and directories):
        if not directories:
            return Label(error=_NO_DIRECTORY_ERROR)
        if label_by is None and len(directories) > 1:
            return Label(error=_NESTED_DIRECTORY_ERROR)
        return Label(directories[0 if label_by == "top-folder" else -1])
    if label_by != "file" and _CAMERA_NAME_PATTERN.match(path.stem):
        return Label(error=_CAMERA_NAME_ERROR)
    return Label(_COPY_SUFFIX_PATTERN.sub("", path.stem).strip())


def _strip_sequence_numbers(labels: list[Label]) -> list[Label]:
    """Strip a trailing number only where a sequence starts at 1 or 2. Otherwise e-1042 and e-1043 would be merged."""
    matches = {stem: match for stem, _ in labels if (match := _NUMBERED_STEM_PATTERN.fullmatch(stem))}
    sequence_prefixes = {
        match["prefix"] for match in matches.values() if int(match["number"]) <= _MAX_FIRST_SEQUENCE_NUMBER
    }

    def strip_number(label: Label) -> Label:
        if label.person not in matches or label.person in sequence_prefixes:
            return label
        prefix = matches[label.person]["prefix"]
        return Label(prefix) if prefix in sequence_prefixes else Label(error=_AMBIGUOUS_NUMBER_ERROR)

    return [strip_number(label) for label in labels]


def count_root_directories(paths: list[PurePosixPath], archive_stem: str, label_by: str | None) -> int:
    """Return how many leading path components to strip, so that a ZIP archive imports like the zipped directory."""
    image_paths = [path.parts for path in paths if is_image_file(path)]
    depth = 0
    while len({parts[depth] for parts in image_paths}) == 1 and all(len(parts) > depth + 1 for parts in image_paths):
        if all(len(parts) == depth + 2 for parts in image_paths):
            file_names = [parts[-1] for parts in image_paths]
            return depth + _has_file_per_person(image_paths[0][depth], file_names, archive_stem, label_by)
        depth += 1
    return depth


def _has_file_per_person(directory: str, file_names: list[str], archive_stem: str, label_by: str | None) -> bool:
    """Return whether an archive's only directory holds one file per person, as opposed to one person's files."""
    if label_by:
        return label_by.endswith("file")
    if all(_CAMERA_NAME_PATTERN.match(name) or name.startswith(directory) for name in file_names):
        return False
    if directory == archive_stem and not all(map(_NUMERIC_FILE_NAME_PATTERN.fullmatch, file_names)):
        return True
    raise InvalidRequest(
        f"Every image is in the directory {directory!r}. Add --by folder if that is the person id, "
        "or --by file if the file names are person ids."
    )
