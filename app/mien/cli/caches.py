"""Chooses the cache directories of numba, matplotlib and the Hugging Face hub, which read them on import.

numba's cache holds pickles and machine code, so it must be in a directory that no other user can write to.
"""

import atexit
import os
import shutil
import stat
import sys
import tempfile
from pathlib import Path


def configure_cache_directories() -> None:
    """Use the user's cache directory, else `cache` in MIEN_DATA_DIR, else a temporary directory.

    Variables that are already set are kept. Child processes inherit the choice.
    """
    home = _ensure_home_path()
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache").absolute()
    directory = user_cache / "mien"
    if not _ensure_private_directory(directory):
        directory = _create_fallback_directory()
        os.environ.setdefault("MPLCONFIGDIR", str(directory / "matplotlib"))
        if not os.access(user_cache / "huggingface", os.R_OK):  # A read-only cache may hold the models already.
            os.environ.setdefault("HF_HOME", str(directory / "huggingface"))
    if not os.environ.get("NUMBA_CACHE_DIR"):
        os.environ["NUMBA_CACHE_DIR"] = str(directory / "numba")
        # A writable installation keeps the kernels beside their source, as Python keeps bytecode.
        os.environ.setdefault("NUMBA_CACHE_LOCATOR_CLASSES", "InTreeCacheLocator,UserProvidedCacheLocator")


def _ensure_home_path() -> Path:
    """Return the home directory's path, which need not exist.

    With neither HOME nor a passwd entry, libraries raise when they compute a default path, even one that goes unused.
    HOME is then set to a path under which nothing can be created.
    """
    try:
        return Path.home()
    except RuntimeError:
        os.environ["HOME"] = os.devnull
        return Path(os.devnull)


def _create_fallback_directory() -> Path:
    data_directory = os.environ.get("MIEN_DATA_DIR")
    if data_directory and _ensure_private_directory(directory := Path(data_directory, "cache").absolute()):
        return directory
    directory = Path(tempfile.mkdtemp(prefix="mien-cache-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def _ensure_private_directory(directory: Path) -> bool:
    """Create `directory`, and return whether this user can write to it and no other user can alter it."""
    try:
        directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.mkdir(mode=0o700, exist_ok=True)
        # Whoever controls an ancestor, or a symbolic link in the path, can substitute the directory.
        ancestors = {*directory.parents, *directory.resolve().parents}
        return (
            os.access(directory, os.W_OK)
            and _is_protected(directory, is_ancestor=False)
            and all(_is_protected(ancestor, is_ancestor=True) for ancestor in ancestors)
        )
    except OSError:
        return False


def _is_protected(directory: Path, *, is_ancestor: bool) -> bool:
    if sys.platform == "win32":
        return True  # Mode bits do not reflect access control lists.
    status, user_id = directory.stat(), os.geteuid()
    if not {status.st_uid, directory.lstat().st_uid} <= {0, user_id}:
        return False
    if is_ancestor and status.st_mode & stat.S_ISVTX:
        return True  # As in /tmp: only its owner can replace an entry.
    is_private_group = status.st_gid == user_id  # By convention, such a group has this user as its only member.
    return not status.st_mode & (stat.S_IWOTH if is_private_group else stat.S_IWOTH | stat.S_IWGRP)
