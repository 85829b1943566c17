"""`mien fetch-models`: collects the model files in one directory, for a server without internet access."""

import argparse
import shutil
from pathlib import Path

from mien.cli.arguments import Subparsers


def add_commands(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("fetch-models", help="download the detector and the network, for air-gapped use")
    parser.add_argument(
        "directory", metavar="folder", type=Path, nargs="?", help="the output directory (default: MIEN_MODEL_DIR)"
    )
    parser.add_argument("--detector-only", action="store_true", help="skip the network of MIEN_NEURAL_MODEL")
    parser.add_argument("--liveness", action="store_true", help="also fetch the networks of MIEN_LIVENESS_MODEL")
    parser.set_defaults(handler=_fetch_models)


def _fetch_models(args: argparse.Namespace) -> int:
    from mien.engines.neural import presets
    from mien.errors import InvalidRequest
    from mien.inference.model_download import locate_model_file
    from mien.settings import load_settings
    from mien.vision.detectors.yunet import SOURCE
    from mien.vision.liveness.networks import locate_network_files

    settings = load_settings()
    if (output_directory := args.directory or settings.model_dir) is None:
        raise InvalidRequest("Pass an output directory for the models, or set MIEN_MODEL_DIR.")
    output_directory.mkdir(parents=True, exist_ok=True)
    _copy_model_file(
        locate_model_file(SOURCE, settings.model_dir or output_directory, timeout_seconds=None), output_directory
    )
    if not args.detector_only:
        _copy_model_file(
            presets.fetch_network_file(settings.neural_model, settings.model_dir or output_directory), output_directory
        )
    if args.liveness:
        for _, file in locate_network_files(settings.liveness_model, settings.model_dir or output_directory, None):
            _copy_model_file(file, output_directory)
    return 0


def _copy_model_file(file: Path, output_directory: Path) -> None:
    target = output_directory / file.name
    if not target.exists() or not target.samefile(file):
        Path(shutil.copyfile(file, output_directory / f"{file.name}.part")).replace(target)  # Atomic.
    print(target)
