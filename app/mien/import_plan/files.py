"""Plans the import of a directory or a ZIP archive, in which the paths give the person ids."""

from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from mien.datasets.image_files import is_system_file
from mien.import_plan.entries import PlannedEntry, normalize_entry_id
from mien.import_plan.labels import count_root_directories, derive_labels


def plan_files(paths: Sequence[PurePosixPath], label_by: str | None, archive_stem: str | None) -> list[PlannedEntry]:
    """`archive_stem` is the name of the ZIP archive that holds `paths`, or None for a directory."""
    depth = 0 if archive_stem is None else count_root_directories(list(paths), archive_stem, label_by)
    labels = derive_labels([PurePosixPath(*path.parts[depth:]) for path in paths], label_by)
    return [
        normalize_entry_id(PlannedEntry(str(path), person, error=error))
        for path, (person, error) in zip(paths, labels, strict=True)
    ]


def index_archive_members(names: Iterable[str]) -> dict[PurePosixPath, str]:
    """Return the member name of each path in a ZIP archive, in sorted order, except directories and system files."""
    members = {
        PurePosixPath(path.lstrip("/")): name for name in names if not (path := name.replace("\\", "/")).endswith("/")
    }
    paths = sorted((path for path in members if not any(map(is_system_file, path.parts))), key=lambda path: path.parts)
    return {path: members[path] for path in paths}
