"""The `1dlbp` engine: Benzaoui and Boukrouche, "1DLBP and PCA for Face Recognition". See docs/papers.md."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mien.engines.base import (
    MAX_DISTANCE_SCALE,
    Arrays,
    Parameters,
    Progress,
    estimate_distance_scale,
    validate_person_count,
)
from mien.engines.validation import build_model_error, read_array, read_json
from mien.errors import NotEnoughData
from mien.features.lbp1d import LBP1D_BIN_COUNT, compute_global_histograms
from mien.imaging.crop import Crop, CropGeometry
from mien.learning.block_pca import count_components
from mien.learning.itq import compute_sign_bits, fit_itq_rotation
from mien.learning.pair_sampling import oversample_crops
from mien.learning.pca import fit_pca
from mien.matching.calibration import ConditionSensitivity
from mien.matching.distance import Metric, Templates

CROP_GEOMETRY = CropGeometry(width=64, height=96, eye_distance=27, eye_row=47)
_MAX_BIN_COUNT = 12_000  # Most codes rarely occur in so short a signal, and PCA would give them no weight.
_BATCH_SIZE = 32
_MAX_AXIS_VALUE = 2000  # Whitening lengthens a unit axis by a factor of at most 1,000.
_MIN_AXIS_NORM = 0.5
_ROUNDING_TOLERANCE = 0.01


class Lbp1dParameters(Parameters):
    median_filter: Literal[1, 3, 5, 7] = Field(3, description="The filter's side in pixels; 1 for none")
    equalise: bool = Field(True, description="Whether to apply histogram equalization")
    levels: int = Field(5, ge=1, le=5, description="Resolutions: 1, 2, 4, 8 and 16 blocks along each side")
    projection: Literal["vertical", "horizontal", "both"] = Field("both", description="The axis of the projection")
    variance: float = Field(1, ge=0.1, le=1, description="The variance fraction kept, up to `components`")
    components: int = Field(256, ge=8, le=512, description="The maximum number of PCA components")
    whitening: float = Field(0.25, ge=0, le=0.5, description="Components are divided by this power of their variance")
    bits: int = Field(2048, ge=64, le=4096, multiple_of=64, description="The template size in bits")
    iterations: int = Field(5, ge=0, le=20, description="Steps of iterative quantization")
    samples: int = Field(1000, ge=0, le=1500, description="PCA's training set is augmented to this many faces")


def preprocess_crop(crop: Crop, parameters: Lbp1dParameters) -> NDArray[np.uint8]:
    """Section III.A: grayscale conversion, a median filter and histogram equalization."""
    face = cv2.medianBlur(crop.extract_gray(CROP_GEOMETRY), parameters.median_filter)
    return np.asarray(cv2.equalizeHist(face) if parameters.equalise else face)


def compute_descriptors(crops: Sequence[Crop], parameters: Lbp1dParameters) -> NDArray[np.uint8]:
    """Return the (faces, bins) global histograms. No signal is longer than 96, so a count fits in a byte."""
    grid_sizes = [2**level for level in range(parameters.levels)]
    descriptors = []
    for batch in batched(crops, _BATCH_SIZE, strict=False):
        faces = np.stack([preprocess_crop(crop, parameters) for crop in batch])
        views = {"vertical": [faces], "horizontal": [faces.mT], "both": [faces, faces.mT]}[parameters.projection]
        descriptors.append(np.hstack([compute_global_histograms(view, grid_sizes).astype(np.uint8) for view in views]))
    return np.concatenate(descriptors)


def _select_root_counts(descriptors: NDArray[np.uint8], bin_indexes: NDArray[np.int64]) -> NDArray[np.float32]:
    # The square root (Hellinger mapping) keeps the most frequent codes from dominating the variance.
    return np.sqrt(descriptors.take(bin_indexes, axis=1), dtype=np.float32)


@dataclass(frozen=True)
class Lbp1dModel:
    parameters: Lbp1dParameters
    bin_indexes: NDArray[np.int64]  # (bins,): the descriptor elements that PCA reads
    mean: NDArray[np.float32]  # (bins,)
    axes: NDArray[np.float32]  # (bins, components)
    rotation: NDArray[np.float32]  # (components, bits)
    distance_scale: float = 1.0
    uses_color: bool = False
    metric: Metric = Metric.HAMMING
    has_deep_features = False
    prefetch_encoding = None
    condition_sensitivity = ConditionSensitivity()

    @property
    def template_size(self) -> int:
        return self.parameters.bits // 8

    def encode(self, crops: Sequence[Crop]) -> Templates:
        templates = np.empty((len(crops), self.template_size), np.uint8)
        for start in range(0, len(crops), _BATCH_SIZE):
            descriptors = _select_root_counts(
                compute_descriptors(crops[start : start + _BATCH_SIZE], self.parameters), self.bin_indexes
            )
            templates[start : start + _BATCH_SIZE] = compute_sign_bits(
                (descriptors - self.mean) @ self.axes, self.rotation
            )
        return templates

    def to_arrays(self) -> Arrays:
        return {
            "parameters": np.array(self.parameters.model_dump_json()),
            "bins": self.bin_indexes,
            "mean": self.mean,
            "axes": self.axes.astype(np.float16),
            "rotation": self.rotation.astype(np.float16),
            "unit": np.array(self.distance_scale),
        }


class Lbp1d:
    name = "1dlbp"
    parameter_type = Lbp1dParameters
    max_training_faces = 1500
    starter_prior = None

    def load_starter_model(self) -> None:
        return None

    def validate_training_set(self, person_ids: NDArray[np.int64], parameters: Lbp1dParameters) -> None:
        validate_person_count(self.name, person_ids)

    def fit(
        self, crops: Sequence[Crop], person_ids: NDArray[np.int64], parameters: Lbp1dParameters, progress: Progress
    ) -> Lbp1dModel:
        self.validate_training_set(person_ids, parameters)
        descriptors = compute_descriptors([*crops, *oversample_crops(crops, parameters.samples)], parameters)
        progress(0.3)
        bin_indexes = np.sort(np.argsort(-np.count_nonzero(descriptors, axis=0), kind="stable")[:_MAX_BIN_COUNT])
        sample = _select_root_counts(descriptors, bin_indexes)
        mean, axes, variances = fit_pca(sample)
        if not (component_count := min(count_components(variances, parameters.variance), parameters.components)):
            raise NotEnoughData(
                "The training faces have no variance, so PCA found 0 components. Enroll different people."
            )
        # Partial whitening: the leading axes fit the training identities, and would dominate for unseen people.
        axes = axes[:, :component_count] / (variances[:component_count] / variances[0]) ** parameters.whitening
        progress(0.8)
        rotation = fit_itq_rotation((sample - mean) @ axes, parameters.bits, parameters.iterations)
        model = self.load_model(
            Lbp1dModel(parameters, bin_indexes, mean, axes, rotation).to_arrays()
        )  # Round to the stored precision.
        progress(1.0)
        return replace(model, distance_scale=estimate_distance_scale(model, crops, person_ids))

    def load_model(self, arrays: Arrays) -> Lbp1dModel:
        parameters = read_json(arrays, "parameters", Lbp1dParameters)
        view_count = 2 if parameters.projection == "both" else 1
        descriptor_size = view_count * LBP1D_BIN_COUNT * sum(4**level for level in range(parameters.levels))
        bin_indexes = read_array(
            arrays, "bins", np.int64, (min(descriptor_size, _MAX_BIN_COUNT),), 0, descriptor_size - 1
        )
        if (increment := np.diff(bin_indexes).min()) <= 0:
            raise build_model_error(f"array 'bins' has an increment of {increment}, expected increasing indexes")
        mean = read_array(
            arrays, "mean", np.float32, bin_indexes.shape, 0, CROP_GEOMETRY.height**0.5 + _ROUNDING_TOLERANCE
        )
        if not mean.any():
            raise build_model_error("array 'mean' holds only 0, expected a positive value")
        axes_shape = (len(bin_indexes), range(1, parameters.components + 1))
        axes = read_array(arrays, "axes", np.float16, axes_shape, -_MAX_AXIS_VALUE, _MAX_AXIS_VALUE).astype(np.float32)
        if (norm := np.linalg.norm(axes, axis=0).min()) < _MIN_AXIS_NORM:
            raise build_model_error(f"array 'axes' has a column of norm {norm:g}, expected about 1 or more")
        rotation = read_array(arrays, "rotation", np.float16, (axes.shape[1], parameters.bits), -1, 1)
        rotation = rotation.astype(np.float32)
        gram = rotation @ rotation.T if len(rotation) <= parameters.bits else rotation.T @ rotation
        if (error := np.abs(gram - np.eye(len(gram))).max()) > _ROUNDING_TOLERANCE:
            raise build_model_error(
                f"array 'rotation' differs from orthonormal by {error:g}, expected at most {_ROUNDING_TOLERANCE}"
            )
        distance_scale = read_array(arrays, "unit", np.float64, (), 1 / parameters.bits, MAX_DISTANCE_SCALE)
        return Lbp1dModel(parameters, bin_indexes, mean, axes, rotation, float(distance_scale))

    def validate_arrays(self, arrays: Arrays) -> None:
        self.load_model(arrays)
