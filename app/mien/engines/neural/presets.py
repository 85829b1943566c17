"""Network presets and description files, and the loading of their ONNX files."""

import tomllib
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from mien.engines.neural.engine import Network, Neural, NeuralModel
from mien.engines.validation import generate_test_crops
from mien.errors import ModelUnavailable, format_validation_errors
from mien.inference.model_download import ModelSource, is_model_file_present, locate_model_file
from mien.inference.openvino_runtime import NetworkFunction, compile_network
from mien.inference.separable_network import SeparableNetwork
from mien.matching.calibration import ConditionSensitivity, NonMatedDistribution

PRESETS = {
    "sface": Network(
        file="face_recognition_sface_2021dec.onnx",
        sha256="0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
        repo="opencv/face_recognition_sface",
        metric="l2",
        max_gain=2,  # More would amplify JPEG artifacts, which make dark faces alike.
    ),
    "mobilefacenet": Network(
        file="mobilefacenet.onnx",
        sha256="b7120c095d60094f28a4a54ba6a8bf51b297a6273fb40ef6350dfec1f63d9507",
        mean=(123.675, 116.28, 103.53),
        deviation=(58.395, 57.12, 57.375),
    ),
}
# Measured on the first 51 people of the London set, with a safety margin on both parameters.
_MEASURED_PRIORS = {PRESETS["sface"]: NonMatedDistribution(0.81, 0.096)}
# Measured on degraded copies of that set. A slight warp that no network detects shifts SFace's scores by about 1.
_MEASURED_SENSITIVITIES = {
    PRESETS["sface"]: ConditionSensitivity(slope=15, min_region_contrast=0.18, unknown_margin=1.0)
}

# The files that `SeparableNetwork` runs, with the mean and deviation that each applies to its input.
_SEPARABLE_NETWORKS = {PRESETS["sface"].sha256: (127.5, 128), PRESETS["mobilefacenet"].sha256: (0, 1)}
_PRESET_INPUT_SHAPE = (1, 3, 112, 112)
_DOWNLOAD_TIMEOUT_SECONDS = 30.0  # For the request that waits. The download continues after it.


def create_neural_engine(preset_or_path: str, model_dir: Path | None) -> Neural:
    """No file is read until a model is needed."""
    return Neural(
        partial(_read_description, preset_or_path), cache(partial(_open_network, model_dir=model_dir)), _MEASURED_PRIORS
    )


def fetch_network_file(preset_or_path: str, model_dir: Path | None) -> Path:
    """Return the path of the network's verified file, downloading it without a timeout if it is missing."""
    return _locate_network_file(_read_description(preset_or_path), model_dir, None)


def is_network_present(preset_or_path: str, model_dir: Path | None) -> bool:
    """Return whether the network can be opened without a download."""
    network = _read_description(preset_or_path)
    return is_model_file_present(ModelSource(network.file, network.sha256, network.repo), model_dir)


def _read_description(preset_or_path: str) -> Network:
    if preset_or_path in PRESETS:
        return PRESETS[preset_or_path]
    try:
        return Network.model_validate(tomllib.loads(Path(preset_or_path).read_text(encoding="utf-8")))
    except ValidationError as error:
        reason = format_validation_errors(error.errors()).removesuffix(".")
    except OSError as error:
        reason = str(error.strerror)
    except ValueError as error:
        reason = f"it is not TOML: {error}"
    raise ModelUnavailable(
        f"MIEN_NEURAL_MODEL must be {', '.join(PRESETS)} or the path of a description file. "
        f"It is {preset_or_path} ({reason})."
    )


def _locate_network_file(network: Network, model_dir: Path | None, timeout_seconds: float | None) -> Path:
    return locate_model_file(
        ModelSource(network.file, network.sha256, network.repo), model_dir, timeout_seconds=timeout_seconds
    )


def _open_network(network: Network, model_dir: Path | None) -> NeuralModel:
    path = _locate_network_file(network, model_dir, _DOWNLOAD_TIMEOUT_SECONDS)

    def compute_embedding(tensor: NDArray[np.float32]) -> NDArray[np.float32]:
        return run_network(tensor).ravel()

    test_crops = generate_test_crops()[:2]
    test_tensor = network.build_input_tensor(test_crops[0])
    try:
        if (normalization := _SEPARABLE_NETWORKS.get(network.sha256)) and test_tensor.shape == _PRESET_INPUT_SHAPE:
            run_network: NetworkFunction = SeparableNetwork(path, network.size, *normalization).compute_embedding
        else:
            run_network = compile_network(path, test_tensor.shape, uses_idle_cores=True)
        embedding = compute_embedding(test_tensor)
    except (RuntimeError, ValueError) as error:
        raise ModelUnavailable(f"{path} does not run as described. Check its size and layout. {error}") from error
    if len(embedding) < 2:
        raise ModelUnavailable(f"{path} returns an embedding of size {len(embedding)}, expected at least 2.")
    sensitivity = _MEASURED_SENSITIVITIES.get(network, ConditionSensitivity())
    model = NeuralModel(network, compute_embedding, len(embedding), sensitivity)
    if np.array_equal(*model.encode(test_crops)):
        raise ModelUnavailable(f"{path} gives unrelated images the same template. Check its mean and deviation.")
    return model
