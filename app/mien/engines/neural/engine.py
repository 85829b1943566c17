"""The `neural` engine: any face embedding network, with its output quantized to one byte per dimension."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from mien.engines.base import Arrays, Parameters, Progress
from mien.engines.validation import read_json
from mien.errors import ModelUnavailable
from mien.imaging.crop import Crop, CropGeometry
from mien.matching.calibration import ConditionSensitivity, NonMatedDistribution
from mien.matching.distance import Metric, Templates
from mien.matching.quantization import compute_distance_scale, quantize_unit_vectors, quantize_vectors

type EmbeddingFunction = Callable[
    [NDArray[np.float32]], NDArray[np.float32]
]  # One face's input tensor to its flat embedding.

# The mean absolute values of an embedding that `quantize_vectors` can normalize in float32.
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-19, 1e30
_DEFAULT_PRIOR = NonMatedDistribution(0.88, 0.13)  # Measured with MobileFaceNet on ORL, with a safety margin.
_MIN_BRIGHTNESS = 70  # A mean gray level. 99% of the faces in LFW are brighter.


class Network(Parameters):
    """A network's file and input format. The field names are a stored format; docs/neural.md explains each."""

    file: str = Field(pattern=r"^[^/\\]+$")
    sha256: str = Field(pattern=r"^[0-9a-fA-F]{64}$")
    repo: str | None = None
    size: int = Field(112, ge=16, le=512)
    channels: Literal["rgb", "bgr"] = "rgb"
    layout: Literal["nchw", "nhwc"] = "nchw"
    mean: tuple[float, float, float] = (0, 0, 0)
    deviation: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1, 1, 1)
    eye_distance: float = Field(0.335, gt=0, lt=1)
    eye_row: float = Field(0.455, gt=0, lt=1)
    metric: Literal["l1", "l2"] = "l1"
    max_gain: float = Field(1, ge=1, le=8)

    def build_input_tensor(self, crop: Crop) -> NDArray[np.float32]:
        """Return the network's float32 input: (1, 3, size, size), or (1, size, size, 3) for the layout `nhwc`.

        In memory the channels are last for either layout, which is how the preset networks read them.
        """
        geometry = CropGeometry(self.size, self.size, self.eye_distance * self.size, self.eye_row * self.size)
        pixels = _brighten_crop(crop, self.max_gain).extract_rgb(geometry)
        pixels = pixels if self.channels == "rgb" else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        tensor = np.asarray(cv2.LUT(pixels, _build_normalization_table(self.mean, self.deviation)), np.float32)[None]
        return tensor.transpose(0, 3, 1, 2) if self.layout == "nchw" else tensor


@lru_cache
def _build_normalization_table(mean: tuple[float, ...], deviation: tuple[float, ...]) -> NDArray[np.float32]:
    """Return the (256, 1, 3) input value of each level of each channel."""
    levels = np.arange(256, dtype=np.float32)[:, None, None]
    return np.divide(levels - np.array(mean, np.float32), deviation, dtype=np.float32)


def _brighten_crop(crop: Crop, max_gain: float) -> Crop:
    """Amplify an underexposed face towards _MIN_BRIGHTNESS. Networks were trained on few faces that are darker."""
    gain = min(_MIN_BRIGHTNESS / max(cv2.mean(crop.inner_face)[0], 1), max_gain)
    return crop if gain <= 1 else replace(crop, pixels=np.asarray(cv2.convertScaleAbs(crop.pixels, alpha=gain)))


@dataclass(frozen=True)
class NeuralModel:
    network: Network
    compute_embedding: EmbeddingFunction
    template_size: int
    condition_sensitivity: ConditionSensitivity

    uses_color = True
    has_deep_features = True
    prefetch_encoding = None

    @property
    def metric(self) -> Metric:
        return Metric[self.network.metric.upper()]

    @property
    def distance_scale(self) -> float:
        return compute_distance_scale(self.template_size, self.metric)

    def encode(self, crops: Sequence[Crop]) -> Templates:
        # One face at a time: on one thread a batch is no faster, and many networks take only one.
        embeddings = (self.compute_embedding(self.network.build_input_tensor(crop)) for crop in crops)
        vectors: NDArray[Any] = np.fromiter(embeddings, np.dtype((np.float32, (self.template_size,))), len(crops))
        # Zeros or NaN would give a constant template, which is nearer to every face than faces are to each other.
        for magnitude in np.abs(vectors).mean(axis=1, dtype=np.float64).tolist():
            if not _MIN_MAGNITUDE <= magnitude <= _MAX_MAGNITUDE:
                raise ModelUnavailable(
                    f"The network {self.network.file} returned an embedding of mean magnitude {magnitude:g}, expected "
                    f"{_MIN_MAGNITUDE:g} to {_MAX_MAGNITUDE:g}. Check the file, and its mean and deviation."
                )
        return quantize_unit_vectors(vectors) if self.metric == Metric.L2 else quantize_vectors(vectors)

    def to_arrays(self) -> Arrays:
        return {"network": np.array(self.network.model_dump_json())}


@dataclass(frozen=True)
class Neural:
    get_configured_network: Callable[[], Network]  # The network for new models.
    open_network: Callable[[Network], NeuralModel]
    measured_priors: Mapping[Network, NonMatedDistribution]

    name = "neural"
    parameter_type = Parameters
    max_training_faces = 0

    @property
    def starter_prior(self) -> NonMatedDistribution:
        return self.measured_priors.get(self.get_configured_network(), _DEFAULT_PRIOR)

    def load_starter_model(self) -> NeuralModel:
        return self.open_network(self.get_configured_network())

    def validate_training_set(self, person_ids: NDArray[np.int64], parameters: Parameters) -> None:
        """Accept any training set: the engine is not trainable."""

    def fit(
        self, crops: Sequence[Crop], person_ids: NDArray[np.int64], parameters: Parameters, progress: Progress
    ) -> NeuralModel:
        return self.load_starter_model()

    def load_model(self, arrays: Arrays) -> NeuralModel:
        """Open the network that the model was created with, whichever network is configured now."""
        return self.open_network(read_json(arrays, "network", Network))

    def validate_arrays(self, arrays: Arrays) -> None:
        read_json(arrays, "network", Network)
