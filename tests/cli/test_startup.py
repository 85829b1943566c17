"""Command startup: `--version` and the choice of cache directories."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import mien

PRINT_CACHE_DIRECTORIES = """
import json
from mien.cli.caches import configure_cache_directories
configure_cache_directories()
import huggingface_hub.constants, matplotlib, numba
print(json.dumps([numba.config.CACHE_DIR, matplotlib.get_cachedir(), huggingface_hub.constants.HF_HOME]))
"""


@pytest.fixture
def run_python(tmp_path):
    """Runs Python with a home directory that nobody can create, not even root."""
    (tmp_path / "file").touch()
    (tmp_path / "tmp").mkdir()
    prefixes = ("MIEN_", "NUMBA_", "XDG_", "HF_", "MPL")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    environment |= {"HOME": tmp_path / "file/home", "TMPDIR": tmp_path / "tmp", "HF_HUB_OFFLINE": "1"}

    def run_python(*arguments, **variables):
        process = subprocess.run(
            [sys.executable, *arguments], env=environment | variables, cwd=tmp_path, capture_output=True, text=True
        )
        assert (process.returncode, process.stderr) == (0, "")
        return process.stdout

    return run_python


@pytest.fixture
def get_cache_directories(run_python):
    return lambda **variables: list(map(Path, json.loads(run_python("-c", PRINT_CACHE_DIRECTORIES, **variables))))


def test_version_option_prints_the_installed_version(run_python):
    assert run_python("-m", "mien", "--version") == f"mien {version('mien')}\n"


def test_fetch_models_runs_without_a_home_directory_or_a_writable_installation(run_python, tmp_path, yunet_directory):
    package = tmp_path / "installation/mien"
    shutil.copytree(Path(mien.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for directory, _, _ in package.walk():
        (directory / "__pycache__").touch()  # Unlike mode bits, a file at this path also stops root.
    arguments = ["-m", "mien", "fetch-models", "--detector-only", "models"]
    output = run_python(*arguments, PYTHONPATH=package.parent, MIEN_MODEL_DIR=yunet_directory)
    assert (tmp_path / output.strip()).read_bytes() == next(yunet_directory.glob("*.onnx")).read_bytes()
    assert list((tmp_path / "tmp").glob("mien-*")) == []


def test_fetch_models_runs_when_the_home_path_cannot_be_determined(run_python, tmp_path, yunet_directory):
    # Python cannot expand "~" with this value, as for a user with neither HOME nor a passwd entry.
    output = run_python(
        "-m", "mien", "fetch-models", "--detector-only", "models", HOME="~", MIEN_MODEL_DIR=yunet_directory
    )
    assert (tmp_path / output.strip()).is_file()
    assert not (tmp_path / "~").exists()


def test_caches_use_the_home_directory_if_there_is_one(get_cache_directories, tmp_path):
    expected = [tmp_path / ".cache" / name for name in ("mien/numba", "matplotlib", "huggingface")]
    assert get_cache_directories(HOME=tmp_path) == expected


def test_caches_use_the_data_directory_without_a_home_directory(get_cache_directories, tmp_path):
    expected = [tmp_path / "data/cache" / name for name in ("numba", "matplotlib", "huggingface")]
    assert get_cache_directories(MIEN_DATA_DIR=tmp_path / "data") == expected
    assert (tmp_path / "data").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("shared_path", ["shared", "shared/cache", "shared/.cache/mien"])
def test_caches_avoid_a_directory_that_other_users_can_write_to(get_cache_directories, tmp_path, shared_path):
    (tmp_path / shared_path).mkdir(parents=True)
    (tmp_path / shared_path).chmod(0o777)
    variable = "HOME" if ".cache" in shared_path else "MIEN_DATA_DIR"
    directories = get_cache_directories(**{variable: tmp_path / "shared"})
    assert [directory.parents[1] for directory in directories] == [tmp_path / "tmp"] * 3


def test_cache_variables_that_are_set_are_kept(get_cache_directories, tmp_path):
    variables = {name: tmp_path / name for name in ("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "HF_HOME")}
    assert get_cache_directories(**variables) == list(variables.values())
