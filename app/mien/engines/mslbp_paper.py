"""The `mslbp-paper` engine. See docs/papers.md.

Nikisins 2013, "Weighted Multi-scale Local Binary Pattern Histograms for Face Recognition".
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from mien.arrays import Histograms
from mien.engines.base import (
    MAX_DISTANCE_SCALE,
    Arrays,
    Parameters,
    Progress,
    estimate_distance_scale,
    validate_person_count,
)
from mien.engines.validation import build_model_error, generate_test_crops, read_array, read_json
from mien.errors import NotEnoughData
from mien.features.multiscale_lbp import compute_multiscale_histogram
from mien.imaging.crop import Crop, CropGeometry
from mien.learning.block_pca import BlockBases, fit_block_pca, project_blocks, truncate_bases
from mien.learning.block_weights import BlockWeightOptions, fit_block_weights
from mien.learning.feature_weights import fit_feature_weights
from mien.learning.pair_sampling import MatedPairs, oversample_crops, sample_mated_pairs
from mien.matching.calibration import ConditionSensitivity
from mien.matching.distance import Metric, Templates
from mien.matching.quantization import ZERO_POINT

MAX_PAIR_COUNT = 1000  # The paper has 993.
_BATCH_SIZE = 256
_MAX_BIN_VALUE = 65535  # Without PCA, a template holds uint16 bins.
_BASES_KEYS = ("means", "axes", "counts")
_MIN_STEP = 1e-20  # Dividing by it does not overflow float32.
_HEADROOM = 1.25  # For coordinates larger than any in the training set.


class PaperParameters(Parameters):
    """The field names are a stored format, and public."""

    block_weights: Literal["nearest", "random", "none"] = Field("nearest", description="How impostors are selected")
    iterations: int = Field(500, ge=1, le=1000, description="Steps of gradient descent")
    reselect_every: int = Field(20, ge=5, le=1000, description="Steps between selections of the nearest impostors")
    eta: float = Field(10, gt=0, le=100, description="The learning rate")
    alpha: float = Field(0.5, ge=0.05, le=10, description="The temperature of the sigmoid in the cost")
    shrinkage: float = Field(0.3, ge=0, le=100, description="The L2 penalty toward block weights of 1")
    eye_distance: int = Field(40, ge=24, le=64, description="Pixels between the eyes, which sets the resolution")
    face_width: float = Field(2.8, ge=1.5, le=4, description="In eye distances")
    face_height: float = Field(3.3, ge=1.5, le=4, description="In eye distances")
    eye_level: float = Field(0.47, ge=0.2, le=0.6, description="The fraction of the crop above the eyes")
    level_beyond: float = Field(3, ge=0, le=90, description="The roll in degrees above which it is corrected")
    mean_filter: int = Field(3, ge=1, le=9, description="The filter's side in pixels; 1 for none")
    neighbourhood: int = Field(11, ge=3, le=17, description="L: the largest radius is (L - 1) / 2")
    radii: int = Field(3, ge=1, le=5, description="n_R: how many radii, one pixel apart")
    points: int = Field(8, ge=2, le=8, description="P: neighbors on each circle")
    ellipse: float = Field(1, ge=0.25, le=2, description="The vertical radius as a fraction of the horizontal one")
    regions: int = Field(8, ge=1, le=10, description="K: blocks along each side")
    feature_weights: bool = Field(True, description="Whether to apply eq. 15")
    variance: float | None = Field(0.945, ge=0.1, le=1, description="The variance fraction kept; null for no PCA")
    samples: int = Field(1000, ge=0, le=2000, description="PCA's training set is augmented to this many faces")

    @field_validator("mean_filter", "neighbourhood")
    @classmethod
    def _validate_odd_size(cls, side: int) -> int:
        if side % 2 == 0:
            raise ValueError(f"is {side}, expected an odd number, so that there is a center pixel")
        return side

    @model_validator(mode="after")
    def _validate_radii(self) -> Self:
        if self.neighbourhood // 2 < self.radii:
            raise ValueError(f"{self.radii} radii need a neighbourhood of at least {2 * self.radii + 1}")
        return self

    @property
    def block_weight_options(self) -> BlockWeightOptions:
        return BlockWeightOptions(
            selection=self.block_weights,
            iteration_count=self.iterations,
            reselection_interval=self.reselect_every,
            learning_rate=self.eta,
            temperature=self.alpha,
            shrinkage=self.shrinkage,
        )

    @property
    def crop_geometry(self) -> CropGeometry:
        width, height = round(self.face_width * self.eye_distance), round(self.face_height * self.eye_distance)
        return CropGeometry(width, height, self.eye_distance, self.eye_level * height)


def preprocess_crop(crop: Crop, parameters: PaperParameters) -> NDArray[np.uint8]:
    """Section III. A crop has no roll, so a roll that the paper would leave uncorrected is restored."""
    roll = crop.roll if abs(crop.roll) <= parameters.level_beyond else 0.0
    return np.asarray(cv2.blur(crop.extract_gray(parameters.crop_geometry, roll), (parameters.mean_filter,) * 2))


def compute_descriptors(crops: Iterable[Crop], parameters: PaperParameters) -> Histograms:
    """Return the (faces, blocks, bins) multi-scale LBP histograms."""
    max_radius = parameters.neighbourhood // 2
    radii = [
        (radius, radius * parameters.ellipse) for radius in range(max_radius - parameters.radii + 1, max_radius + 1)
    ]
    faces = (preprocess_crop(crop, parameters) for crop in crops)
    histograms = (compute_multiscale_histogram(face, radii, parameters.regions, parameters.points) for face in faces)
    return np.fromiter(histograms, np.dtype((np.float32, (parameters.regions**2, 2**parameters.points))))


def apply_weights(
    histograms: Histograms, feature_weights: NDArray[np.float32], block_weights: NDArray[np.float32]
) -> Histograms:
    """Eq. 6 and 7: no weight is negative, so the plain intersection of these is the weighted intersection."""
    return histograms * (feature_weights * block_weights[:, None])


@dataclass(frozen=True)
class PaperModel:
    parameters: PaperParameters
    feature_weights: NDArray[np.float32]  # (blocks, bins)
    block_weights: NDArray[np.float32]  # (blocks,)
    costs: NDArray[np.float32]  # (iterations,): the cost curve of the block weights
    bases: BlockBases | None = None
    quantization_step: float = 1.0  # The value of one integer level in a template.
    distance_scale: float = 1.0
    uses_color: bool = False
    has_deep_features = False
    prefetch_encoding = None
    condition_sensitivity = ConditionSensitivity()

    @property
    def metric(self) -> Metric:
        return Metric.INTERSECTION if self.bases is None else Metric.L1

    @property
    def template_size(self) -> int:
        return 2 * self.feature_weights.size if self.bases is None else len(self.bases.axes)

    def encode(self, crops: Sequence[Crop]) -> Templates:
        templates = np.empty((len(crops), self.template_size), np.uint8)
        for start in range(0, len(crops), _BATCH_SIZE):
            templates[start : start + _BATCH_SIZE] = self.quantize_histograms(
                self.compute_weighted_histograms(crops[start : start + _BATCH_SIZE])
            )
        return templates

    def compute_weighted_histograms(self, crops: Iterable[Crop]) -> Histograms:
        return apply_weights(compute_descriptors(crops, self.parameters), self.feature_weights, self.block_weights)

    def quantize_histograms(self, histograms: Histograms) -> Templates:
        """Every dimension has the same step, so that template distances are proportional to the paper's."""
        if self.bases is None:
            bins = np.rint(histograms.reshape(len(histograms), -1) / self.quantization_step)
            return np.minimum(bins, _MAX_BIN_VALUE).astype(np.uint16).view(np.uint8)
        return np.clip(
            np.rint(project_blocks(histograms, self.bases) / self.quantization_step) + ZERO_POINT, 0, 255
        ).astype(np.uint8)

    def with_bases(self, bases: BlockBases, sample: Histograms) -> Self:
        """Return this model with PCA, and a quantization step that covers the weighted histograms in `sample`."""
        if not len(bases.axes):
            raise NotEnoughData(
                "The training faces have no variance, so PCA found 0 components. Enroll different people."
            )
        return replace(
            self,
            bases=bases,
            quantization_step=_HEADROOM * float(np.abs(project_blocks(sample, bases)).max()) / (ZERO_POINT - 1),
        )

    def to_arrays(self) -> Arrays:
        return {
            "parameters": np.array(self.parameters.model_dump_json()),
            "feature_weights": self.feature_weights,
            "block_weights": self.block_weights,
            "costs": self.costs,
            "step": np.array(self.quantization_step),
            "unit": np.array(self.distance_scale),
            **(
                {}
                if self.bases is None
                else {"means": self.bases.means, "axes": self.bases.axes, "counts": self.bases.counts}
            ),
        }


def fit_weights(pairs: MatedPairs, parameters: PaperParameters) -> PaperModel:
    """Sections IV and VI.B: return the model without PCA."""
    first, second = compute_descriptors(pairs.first, parameters), compute_descriptors(pairs.second, parameters)
    feature_weights = fit_feature_weights(first, second) if parameters.feature_weights else np.ones_like(first[0])
    block_weights, costs = fit_block_weights(
        first * feature_weights, second * feature_weights, pairs.person_ids, parameters.block_weight_options
    )
    max_bin_value = float(block_weights.max()) * parameters.radii / parameters.regions**2
    return PaperModel(
        parameters, feature_weights, block_weights, costs, quantization_step=max_bin_value / _MAX_BIN_VALUE
    )


class MslbpPaper:
    name = "mslbp-paper"
    parameter_type = PaperParameters
    max_training_faces = 2 * MAX_PAIR_COUNT
    starter_prior = None

    def load_starter_model(self) -> None:
        return None

    def validate_training_set(self, person_ids: NDArray[np.int64], parameters: PaperParameters) -> None:
        validate_person_count(self.name, person_ids)

    def fit(
        self, crops: Sequence[Crop], person_ids: NDArray[np.int64], parameters: PaperParameters, progress: Progress
    ) -> PaperModel:
        self.validate_training_set(person_ids, parameters)
        pairs = sample_mated_pairs(crops, person_ids, MAX_PAIR_COUNT)
        model = fit_weights(pairs, parameters)
        progress(0.5)
        if parameters.variance is not None:
            faces = pairs.first + pairs.second
            sample = model.compute_weighted_histograms([*faces, *oversample_crops(faces, parameters.samples)])
            progress(0.8)
            model = model.with_bases(truncate_bases(fit_block_pca(sample), parameters.variance), sample)
        progress(1.0)
        return replace(model, distance_scale=estimate_distance_scale(model, crops, person_ids))

    def load_model(self, arrays: Arrays) -> PaperModel:
        parameters = read_json(arrays, "parameters", PaperParameters)
        block_count, bin_count = parameters.regions**2, 2**parameters.points
        # A face's histograms sum to `radii`, and its block weights to `block_count`.
        max_value = parameters.radii * (block_count + 1)
        has_bases = any(name in arrays for name in _BASES_KEYS)
        model = PaperModel(
            parameters,
            read_array(arrays, "feature_weights", np.float32, (block_count, bin_count), 0, 1),
            read_array(arrays, "block_weights", np.float32, (block_count,), 0, block_count + 1),
            read_array(arrays, "costs", np.float32, (range(parameters.iterations + 1),), 0, 1),
            _load_bases(arrays, block_count, bin_count, max_value) if has_bases else None,
            float(read_array(arrays, "step", np.float64, (), _MIN_STEP, max_value)),
        )
        if has_bases != (parameters.variance is not None):
            state = "present" if has_bases else "missing"
            raise build_model_error(f"array 'axes' is {state}, and the parameter variance is {parameters.variance}")
        _validate_resolution(model)
        max_raw_distance = 255 * model.template_size if has_bases else _MAX_BIN_VALUE * model.feature_weights.size
        return replace(
            model,
            distance_scale=float(read_array(arrays, "unit", np.float64, (), 1 / max_raw_distance, MAX_DISTANCE_SCALE)),
        )

    def validate_arrays(self, arrays: Arrays) -> None:
        self.load_model(arrays)


def _load_bases(arrays: Arrays, block_count: int, bin_count: int, max_value: float) -> BlockBases:
    counts = read_array(arrays, "counts", np.int64, (block_count,), 0, bin_count)
    if not counts.any():
        raise build_model_error("array 'counts' holds only 0, expected at least one axis")
    means = read_array(arrays, "means", np.float32, (block_count, bin_count), 0, max_value)
    # The axes are unit vectors, but those of the smallest variances have large rounding errors.
    return BlockBases(means, read_array(arrays, "axes", np.float32, (int(counts.sum()), bin_count), -2, 2), counts)


def _validate_resolution(model: PaperModel) -> None:
    """Compare the test crops before quantization, where a valid model may clip them all to one value."""
    values = model.compute_weighted_histograms(generate_test_crops())
    if model.bases is not None:
        values = project_blocks(values, model.bases)
    if (value_range := float(np.ptp(values, axis=0).max())) < model.quantization_step:
        raise build_model_error(
            f"arrays 'feature_weights', 'block_weights' and 'axes' separate unrelated images by {value_range:g}, "
            f"expected at least the 'step' of {model.quantization_step:g}"
        )
