"""The passive liveness networks: their description, their files and their input."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel, Field, ValidationError

from mien.arrays import ByteArray
from mien.errors import ModelUnavailable, format_validation_errors
from mien.inference.model_download import ModelSource, locate_model_file
from mien.inference.openvino_runtime import NetworkFunction, compile_network

INPUT_SIZE = 80
MIN_CROP_FACTOR = 1.5  # With less context around the face, a network cannot see the edge of a print or a screen.
_INPUT_SHAPE = (1, 3, INPUT_SIZE, INPUT_SIZE)
_LIVE_CLASS_INDEX = 1
_PRESET_NAME = "minifasnet"
_RELEASE_URL = "https://github.com/yakhyo/face-anti-spoofing/releases/download/weights"


class NetworkDescription(BaseModel, extra="forbid"):
    file: str = Field(pattern=r"^[^/\\]+$")
    sha256: str = Field(pattern=r"^[0-9a-fA-F]{64}$")
    crop_factor: float = Field(ge=MIN_CROP_FACTOR, le=10)  # The side of the input over the side of the face.
    url: str | None = None


class _DescriptionFile(BaseModel, extra="forbid"):
    networks: list[NetworkDescription] = Field(min_length=1)


MINIFASNET = [
    NetworkDescription(file=file, sha256=sha256, crop_factor=crop_factor, url=f"{_RELEASE_URL}/{file}")
    for file, sha256, crop_factor in (
        ("MiniFASNetV2.onnx", "b32929adc2d9c34b9486f8c4c7bc97c1b69bc0ea9befefc380e4faae4e463907", 2.7),
        ("MiniFASNetV1SE.onnx", "ebab7f90c7833fbccd46d3a555410e78d969db5438e169b6524be444862b3676", 4.0),
    )
]


class LivenessNetwork(NamedTuple):
    crop_factor: float
    run_network: NetworkFunction

    def compute_live_probability(self, rgb_pixels: ByteArray) -> float:
        """`rgb_pixels` is an upright square of any size. The networks were trained without antialiasing."""
        resized = cv2.resize(rgb_pixels, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_LINEAR)
        logits = self.run_network(resized.transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C")).ravel()
        if not np.isfinite(logits).all():
            raise ModelUnavailable("A liveness network returned a value that is not finite. Check MIEN_LIVENESS_MODEL.")
        exponentials = np.exp(logits - logits.max())
        return float(exponentials[_LIVE_CLASS_INDEX] / exponentials.sum())


def locate_network_files(
    preset_or_path: str, model_dir: Path | None, timeout_seconds: float | None
) -> list[tuple[NetworkDescription, Path]]:
    """Return each network's verified file, which is downloaded if it is missing. Raises ModelUnavailable."""
    descriptions = MINIFASNET if preset_or_path == _PRESET_NAME else _read_description_file(preset_or_path)
    sources = (ModelSource(each.file, each.sha256, None, each.url) for each in descriptions)
    paths = [locate_model_file(source, model_dir, timeout_seconds=timeout_seconds) for source in sources]
    return list(zip(descriptions, paths, strict=True))


def open_network(description: NetworkDescription, path: Path) -> LivenessNetwork:
    try:
        run_network = compile_network(path, _INPUT_SHAPE)
        class_count = run_network(np.zeros(_INPUT_SHAPE, np.float32)).size
    except (RuntimeError, ValueError) as error:
        raise ModelUnavailable(f"{path} does not run on an input of shape {_INPUT_SHAPE}. {error}") from error
    if class_count <= _LIVE_CLASS_INDEX:
        raise ModelUnavailable(f"{path} returns {class_count} logits, expected at least {_LIVE_CLASS_INDEX + 1}.")
    return LivenessNetwork(description.crop_factor, run_network)


def _read_description_file(path: str) -> list[NetworkDescription]:
    expected = f"MIEN_LIVENESS_MODEL must be {_PRESET_NAME} or the path of a TOML description file. It is {path}"
    try:
        return _DescriptionFile.model_validate(tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))).networks
    except ValidationError as error:
        raise ModelUnavailable(f"{expected}. {format_validation_errors(error.errors())}") from None
    except (OSError, ValueError) as error:
        raise ModelUnavailable(f"{expected} ({error}).") from None
