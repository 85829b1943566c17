"""Model file lookup: in the model directory, then in a cache, then by download from the hub or a URL."""

import hashlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from mien.errors import ModelUnavailable


@dataclass(frozen=True)
class ModelSource:
    file: str
    sha256: str
    repo: str | None  # The Hugging Face repository id, or None if the file is not on the hub.
    url: str | None = None  # Where to download a file that has no `repo`.


def locate_model_file(source: ModelSource, model_dir: Path | None, *, timeout_seconds: float | None) -> Path:
    """Return the path of the file, after verifying its SHA-256. `timeout_seconds` limits the wait for a download."""
    if model_dir is not None and (model_dir / source.file).is_file():
        path = model_dir / source.file
    elif source.url is not None:
        try:
            path = _download_from_url(source, source.url, timeout_seconds)
        except Exception as error:  # The HTTP client's errors, and the system's.
            raise ModelUnavailable(
                f"{source.file} was not found, and could not be fetched from {source.url} "
                f"({type(error).__name__}: {error}). {_format_install_hint(source, model_dir)}"
            ) from error
    elif source.repo is None:
        raise ModelUnavailable(f"{source.file} was not found. {_format_install_hint(source, model_dir)}")
    else:
        try:
            path = _download_from_hub(source.repo, source.file, timeout_seconds)
        except Exception as error:  # The hub's client raises its own errors, its HTTP library's and the system's.
            raise ModelUnavailable(
                f"{source.file} could not be fetched from {source.repo}: the Hugging Face hub is unreachable, timed "
                f"out or rejected the request ({type(error).__name__}). {_format_install_hint(source, model_dir)}"
            ) from error
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelUnavailable(f"{path} cannot be read: {error.strerror}.") from error
    if digest != source.sha256.lower():
        raise ModelUnavailable(
            f"{path} has SHA-256 {digest}, not {source.sha256}. {_format_install_hint(source, model_dir)}"
        )
    return path


def is_model_file_present(source: ModelSource, model_dir: Path | None) -> bool:
    """Return whether the file is in `model_dir` or in the Hugging Face cache."""
    if model_dir is not None and (model_dir / source.file).is_file():
        return True
    from huggingface_hub import try_to_load_from_cache

    return source.repo is not None and isinstance(try_to_load_from_cache(source.repo, source.file), str)


def _format_install_hint(source: ModelSource, model_dir: Path | None) -> str:
    return f"Put {source.file} in {model_dir or 'a directory, and set MIEN_MODEL_DIR to it'}."


def _download_from_hub(repo: str, file: str, timeout_seconds: float | None) -> Path:
    start_time = time.monotonic()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache  # Slow to import, and often not needed.

    if isinstance(cached_path := try_to_load_from_cache(repo, file), str):
        return Path(cached_path)
    return _wait_for_download(partial(hf_hub_download, repo, file), start_time, timeout_seconds)


def _download_from_url(source: ModelSource, url: str, timeout_seconds: float | None) -> Path:
    start_time = time.monotonic()
    if (path := user_cache_path("mien", appauthor=False) / source.sha256.lower() / source.file).is_file():
        return path
    import httpx
    from huggingface_hub import is_offline_mode

    if is_offline_mode():  # One variable turns off every download.
        raise ConnectionError("HF_HUB_OFFLINE is set")

    def download_file() -> Path:
        content = httpx.get(url, follow_redirects=True).raise_for_status().content
        if (digest := hashlib.sha256(content).hexdigest()) != source.sha256.lower():
            raise ValueError(f"the download has SHA-256 {digest}, expected {source.sha256}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as draft_directory:
            (draft := Path(draft_directory, source.file)).write_bytes(content)
            return draft.replace(path)

    return _wait_for_download(download_file, start_time, timeout_seconds)


def _wait_for_download(download: Callable[[], str | Path], start_time: float, timeout_seconds: float | None) -> Path:
    future: Future[str | Path] = Future()

    def run_download() -> None:
        try:
            future.set_result(download())
        except Exception as error:
            future.set_exception(error)

    # The client's timeouts and retries depend on environment variables, so the timeout is enforced here. A download
    # that exceeds it still fills the cache for the next start, and a daemon thread does not block process exit.
    threading.Thread(target=run_download, name="model-download", daemon=True).start()
    return Path(
        future.result(None if timeout_seconds is None else max(0, start_time + timeout_seconds - time.monotonic()))
    )
