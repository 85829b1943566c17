"""Lists a directory's files, and tells images from hidden and operating system files."""

from pathlib import Path, PurePath

_IMAGE_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
}
_SYSTEM_FILE_NAMES = {
    *("__macosx", "icon\r", "@eadir"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
}


def is_image_file(path: PurePath) -> bool:
    return path.suffix.lower() in _IMAGE_SUFFIXES


def is_system_file(name: str) -> bool:
    return name.startswith((".", "~$")) or name.endswith("Zone.Identifier") or name.lower() in _SYSTEM_FILE_NAMES


def list_files(directory: Path) -> list[Path]:
    """Return all files under `directory` recursively, sorted by name, except system files."""
    children = (path for path in directory.iterdir() if not is_system_file(path.name))
    return [file for path in sorted(children, key=str) for file in (list_files(path) if path.is_dir() else [path])]
