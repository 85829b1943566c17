"""The gallery and probe images of an evaluation, from directory trees or CSV files."""

import os
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mien.datasets.csv_reader import Row, read_rows
from mien.datasets.image_files import is_image_file, list_files
from mien.errors import InvalidRequest

type Point = tuple[float, float]

_MIN_PERSON_COUNT = 2
_EYE_COLUMNS = ("left_x", "left_y", "right_x", "right_y")


@dataclass(frozen=True)
class LabeledImage:
    """An image file and its ground truth."""

    path: Path
    name: str  # The path relative to the dataset directory.
    person: str
    eyes: tuple[Point, Point] | None = None  # (x, y) in pixels, by ascending x.


@dataclass(frozen=True)
class Dataset:
    name: str
    gallery: list[LabeledImage]
    probes: list[LabeledImage]
    skipped: list[str] = field(default_factory=list)  # Files that are not images in a person's directory.


class _Source(NamedTuple):
    images: list[LabeledImage]
    skipped: list[str]
    rows: list[Row]  # One for each image; empty for a directory.


def load_directory_dataset(directory: Path, enrolled_count: int) -> Dataset:
    """Enroll the first `enrolled_count` images by name in each person's subdirectory. The rest are probes."""
    all_images, skipped = _list_person_images(directory, PurePosixPath())
    images_by_person: dict[str, list[LabeledImage]] = {}
    for image in all_images:
        images_by_person.setdefault(image.person, []).append(image)
    if len(images_by_person) < _MIN_PERSON_COUNT:
        raise InvalidRequest(
            f"{directory} needs one subdirectory of images per person, for at least 2 people; "
            f"it has {len(images_by_person)}."
        )
    probes = [image for images in images_by_person.values() for image in images[enrolled_count:]]
    if not probes:
        raise InvalidRequest(f"No probe image remains in {directory} after {enrolled_count} per person are enrolled.")
    gallery = [image for images in images_by_person.values() for image in images[:enrolled_count]]
    return Dataset(normalize_text(directory.resolve().name), gallery, probes, skipped)


def load_split_dataset(directory: Path | None, gallery_path: Path, probe_path: Path) -> Dataset:
    """Read the gallery and the probes, each from a directory of person directories or a CSV file.

    A CSV file's paths are relative to `directory`, or else to that file. Probes may be non-mated.
    """
    roots = [(path if path.is_dir() else directory or path.parent).resolve() for path in (gallery_path, probe_path)]
    # Names are relative to the common ancestor, so that `ann/1.jpg` in one source is not confused with the other's.
    ancestor = Path(os.path.commonpath(roots))
    gallery = _load_source(gallery_path, roots[0], ancestor)
    if len({image.person for image in gallery.images}) < _MIN_PERSON_COUNT:
        raise InvalidRequest(f"{gallery_path} needs at least 2 people, from a `person` column or from directory names.")
    probes = _load_source(probe_path, roots[1], ancestor)
    _validate_probes(gallery, probes)
    if not {image.person for image in gallery.images} & {image.person for image in probes.images}:
        raise InvalidRequest(f"No person in {probe_path} is in {gallery_path}. Use the same ids in both.")
    return Dataset(normalize_text(ancestor.name), gallery.images, probes.images, gallery.skipped + probes.skipped)


def _load_source(path: Path, root: Path, ancestor: Path) -> _Source:
    prefix = PurePosixPath(root.relative_to(ancestor).as_posix())
    if path.is_dir():
        return _Source(*_list_person_images(root, prefix), rows=[])
    rows = read_rows(path, ["image"])
    return _Source([_parse_row(root, prefix, row) for row in rows], [], rows)


def _list_person_images(directory: Path, prefix: PurePosixPath) -> tuple[list[LabeledImage], list[str]]:
    """Return the images in the subdirectories, and the names of the other files. Names begin with `prefix`."""
    images, skipped = [], []
    for path in list_files(directory):
        relative_path = path.relative_to(directory)
        name = normalize_text(str(prefix / relative_path.as_posix()))
        if len(relative_path.parts) > 1 and is_image_file(path):
            images.append(LabeledImage(path, name, normalize_text(relative_path.parts[0])))
        else:
            skipped.append(name)
    return images, skipped


def _validate_probes(gallery: _Source, probes: _Source) -> None:
    gallery_people = {image.person for image in gallery.images}
    gallery_paths = {image.path.resolve() for image in gallery.images}
    ids_by_key = {compute_id_key(person): person for person in gallery_people}
    for index, image in enumerate(probes.images):
        if image.path.resolve() in gallery_paths:
            message = f"{image.name} is in the gallery too, and would match itself. Remove it from one of them."
        # A spreadsheet drops leading zeros, which would make every probe non-mated.
        elif image.person not in gallery_people and (gallery_id := ids_by_key.get(compute_id_key(image.person))):
            message = f"the person {image.person!r} is {gallery_id!r} in the gallery. Use the same id in both."
        else:
            continue
        raise probes.rows[index].build_error(message) if probes.rows else InvalidRequest(f"--probes: {message}")


def _parse_row(directory: Path, prefix: PurePosixPath, row: Row) -> LabeledImage:
    raw_path = row.cells["image"].replace("\\", "/")
    path_variants = (raw_path, unicodedata.normalize("NFC", raw_path), unicodedata.normalize("NFD", raw_path))
    if not (
        name := next((PurePosixPath(variant) for variant in path_variants if (directory / variant).is_file()), None)
    ):
        raise row.build_error(f"there is no file {raw_path!r} in {directory}.")
    if not (person := row.cells.get("person", name.parent.name)):
        raise row.build_error(f"`person` is empty for {name}. It is required for every image.")
    eyes = None
    if any(row.cells.get(column) for column in _EYE_COLUMNS):
        x1, y1, x2, y2 = (row.parse_number(column) for column in _EYE_COLUMNS)
        left, right = sorted([(x1, y1), (x2, y2)])  # Some datasets mean the subject's left.
        eyes = left, right
    return LabeledImage(directory / name, normalize_text(str(prefix / name)), normalize_text(person), eyes)


def normalize_text(name: str) -> str:
    """File names need not be valid Unicode, and macOS decomposes their accents."""
    return unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()


def compute_id_key(person: str) -> str:
    """Return a key that is equal for ids that differ only in case or in numeric formatting."""
    return person.casefold().removesuffix(".0").lstrip("0")
