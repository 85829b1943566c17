"""The `mslbp` engine: pose correction, multi-scale LBP, block PCA, a projection, cluster centering and 8-bit L1.

docs/model-card.md describes each stage.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from weakref import WeakKeyDictionary

import numpy as np
from numba import njit
from numpy.typing import NDArray
from pydantic import Field

from mien.arrays import FloatArray
from mien.engines.base import Arrays, Parameters, Progress, validate_person_count
from mien.engines.mslbp.block_projection import (
    BlockProjection,
    adapt_block_projection,
    compute_pair_descriptors,
    transfer_projection,
)
from mien.engines.mslbp.cluster_centering import ClusterCentering
from mien.engines.mslbp.crop_analysis import CropAnalysis, PendingAnalysis
from mien.engines.mslbp.descriptor import Descriptor, compute_descriptor
from mien.engines.mslbp.int8_matrix import Int8MatrixStack, multiply_pair
from mien.engines.mslbp.pose_correction import PoseCorrection
from mien.engines.serialization import deserialize_model
from mien.engines.validation import build_model_error, generate_test_crops, read_array
from mien.imaging.crop import Crop
from mien.learning.augmentation import augment_crop
from mien.learning.pair_sampling import sample_mated_pairs
from mien.learning.ridge_adaptation import adapt_projection
from mien.matching.calibration import ConditionSensitivity, NonMatedDistribution
from mien.matching.distance import Metric, Templates, compute_distances
from mien.matching.quantization import compute_distance_scale, quantize_vectors

STARTER_PATH = files(__package__) / "starter.npz"
TEMPLATE_SIZE = 256
SYMMETRIC_SIZE = 224  # Bytes from the sum of the face halves; the rest are from their difference.
MAX_PAIR_COUNT = 1000

_TARGET_SAMPLE_COUNT, _MAX_AUGMENTATION_COUNT = 6000, 60  # Faces plus augmented copies; copies per face.
_PRIOR_PERSON_COUNT = 60  # A gallery of this size has the same weight as the starter.
_RIDGE_PENALTY = 5
_MAX_CLUSTER_COUNT = 4096
_MAX_CENTROID_NORM = 1.01  # 1, plus float16 rounding.
_MIN_SQUARED_NORM = 1e-40
_MIN_TEST_DISTANCE = 0.2  # Between any two test crops. The starter gives 0.63.


class MslbpParameters(Parameters):
    adaptation: float = Field(1, ge=0.01, le=10, description="The weight of the gallery relative to the starter")


@dataclass(frozen=True)
class MslbpModel:
    block_projection: BlockProjection
    projection: Int8MatrixStack  # (1, TEMPLATE_SIZE, block projection outputs)
    centering: ClusterCentering
    pose_correction: PoseCorrection | None = None
    _analyses: WeakKeyDictionary[Crop, CropAnalysis | PendingAnalysis] = field(
        default_factory=WeakKeyDictionary, init=False
    )

    metric = Metric.L1
    template_size = TEMPLATE_SIZE
    distance_scale = compute_distance_scale(TEMPLATE_SIZE)
    uses_color = False
    has_deep_features = False

    @property
    def condition_sensitivity(self) -> ConditionSensitivity:
        # The models without pose correction were also trained without eyewear, masks and noise.
        return ConditionSensitivity(max_offset=1.5) if self.pose_correction else ConditionSensitivity()

    def encode(self, crops: Sequence[Crop]) -> Templates:
        # One face at a time keeps the weights in cache, and makes a template independent of its batch.
        vectors = np.empty((len(crops), TEMPLATE_SIZE), np.float32)
        for row, crop in enumerate(crops):
            vectors[row] = self.centering.subtract_centroids(
                compute_embedding(self.projection, self.analyze_crop(crop).coordinates)
            )
        return quantize_vectors(vectors)

    def prefetch_encoding(self, crop: Crop) -> None:
        self._analyses[crop] = self._start_analysis(crop, uses_second_thread=True)

    def analyze_crop(self, crop: Crop) -> CropAnalysis:
        """The result is cached while `crop` exists, for `measure_shared_condition`."""
        analysis = self._analyses.get(crop) or self._start_analysis(crop, uses_second_thread=False)
        if isinstance(analysis, PendingAnalysis):
            analysis = self._analyses[crop] = analysis.finish_analysis()
        return analysis

    def describe_crop(self, crop: Crop) -> Descriptor:
        return compute_descriptor(self._correct_pose(crop))

    def _start_analysis(self, crop: Crop, *, uses_second_thread: bool) -> PendingAnalysis:
        return PendingAnalysis(self.block_projection, self._correct_pose(crop), uses_second_thread=uses_second_thread)

    def _correct_pose(self, crop: Crop) -> Crop:
        return self.pose_correction.correct_crop(crop) if self.pose_correction else crop

    def to_arrays(self) -> Arrays:
        return {
            **self.block_projection.to_arrays(),
            "projection": self.projection.values,
            "projection_steps": self.projection.scales,
            "crowds": self.centering.centroids.astype(np.float16),
            **(self.pose_correction.to_arrays() if self.pose_correction else {}),
        }


def compute_embedding(projection: Int8MatrixStack, coordinates: FloatArray) -> FloatArray:
    """Return the (TEMPLATE_SIZE,) unit vector of one face, given its (2, features) block PCA `coordinates`."""
    outputs = np.empty((2, TEMPLATE_SIZE), np.float32)
    multiply_pair(projection.values[0], projection.scales[0], coordinates, outputs)
    return _concatenate_and_normalize(outputs)


@njit(cache=True)
def _concatenate_and_normalize(outputs: FloatArray) -> FloatArray:
    vector, squared_norm = np.empty(TEMPLATE_SIZE, np.float32), _MIN_SQUARED_NORM
    for i in range(TEMPLATE_SIZE):
        vector[i] = outputs[0 if i < SYMMETRIC_SIZE else 1, i]
        squared_norm += vector[i] ** 2
    for i in range(TEMPLATE_SIZE):
        vector[i] /= math.sqrt(squared_norm)
    return vector


class Mslbp:
    name = "mslbp"
    parameter_type = MslbpParameters
    max_training_faces = 2 * MAX_PAIR_COUNT
    # Measured on the London set, whose single studio gives the smallest non-mated distances: the lower tail of
    # its first 51 people has a mean of 0.89 and a standard deviation of 0.10. The mean has a safety margin of 0.05.
    starter_prior = NonMatedDistribution(0.84, 0.10)

    def load_starter_model(self) -> MslbpModel:
        return _load_starter_model()

    def validate_training_set(self, person_ids: NDArray[np.int64], parameters: MslbpParameters) -> None:
        validate_person_count(self.name, person_ids)

    def fit(
        self, crops: Sequence[Crop], person_ids: NDArray[np.int64], parameters: MslbpParameters, progress: Progress
    ) -> MslbpModel:
        """Adapt the starter's weights, bases and projection. The gallery's weight grows with its person count."""
        self.validate_training_set(person_ids, parameters)
        starter = self.load_starter_model()
        effective_person_count = len(np.unique(person_ids)) * parameters.adaptation
        gallery_weight = effective_person_count / (effective_person_count + _PRIOR_PERSON_COUNT)
        pairs = sample_mated_pairs(crops, person_ids, MAX_PAIR_COUNT)
        block_projection = adapt_block_projection(
            starter.block_projection,
            compute_pair_descriptors(pairs, starter.describe_crop),
            pairs.person_ids,
            gallery_weight,
        )
        progress(0.3)
        augmentation_count = min(max(_TARGET_SAMPLE_COUNT // len(crops) - 1, 1), _MAX_AUGMENTATION_COUNT)
        samples = np.empty((2, len(crops), 1 + augmentation_count, block_projection.deviations.size), np.float32)
        rng = np.random.default_rng(0)
        for face, view in np.ndindex(samples.shape[1:3]):  # View 0 is the original crop.
            crop = augment_crop(crops[face], rng) if view else crops[face]
            samples[:, face, view] = block_projection.project_descriptor(starter.describe_crop(crop))
        progress(0.8)
        parts = np.split(
            transfer_projection(starter.projection.to_float()[0], starter.block_projection, block_projection),
            [SYMMETRIC_SIZE],
        )
        ridge_penalty = _RIDGE_PENALTY / parameters.adaptation
        axes = [
            adapt_projection(part, sample, person_ids, ridge_penalty)
            for part, sample in zip(parts, samples, strict=True)
        ]
        progress(1.0)
        projection = Int8MatrixStack.from_float(np.concatenate(axes)[None])
        return replace(starter, block_projection=block_projection, projection=projection)

    def load_model(self, arrays: Arrays) -> MslbpModel:
        """Every copy of the starter gives one instance, which region contrast also uses."""
        starter_arrays = _read_starter_arrays()
        is_starter = arrays.keys() == starter_arrays.keys() and all(
            arrays[name].dtype == array.dtype and np.array_equal(arrays[name], array)
            for name, array in starter_arrays.items()
        )
        return _load_starter_model() if is_starter else _build_model(arrays)

    def validate_arrays(self, arrays: Arrays) -> None:
        self.load_model(arrays)


@cache
def _read_starter_arrays() -> Arrays:
    return deserialize_model(STARTER_PATH.read_bytes()).arrays


@cache
def _load_starter_model() -> MslbpModel:
    return _build_model(_read_starter_arrays())


def _build_model(arrays: Arrays) -> MslbpModel:
    block_projection = BlockProjection.from_arrays(arrays)
    projection = Int8MatrixStack.from_arrays(arrays, "projection", (1, TEMPLATE_SIZE, block_projection.deviations.size))
    centroids = read_array(arrays, "crowds", np.float16, (range(1, _MAX_CLUSTER_COUNT + 1), TEMPLATE_SIZE), -1, 1)
    # A centroid is a mean of unit vectors. A longer one would dominate every template that it is subtracted from.
    if (norm := np.linalg.norm(centroids.astype(np.float32), axis=1).max()) > _MAX_CENTROID_NORM:
        raise build_model_error(f"array 'crowds' has a row of norm {norm:g}, expected at most 1")
    model = MslbpModel(block_projection, projection, ClusterCentering(centroids), PoseCorrection.from_arrays(arrays))
    templates = model.encode(generate_test_crops())
    raw_distances = compute_distances(model.metric, templates, templates)[np.triu_indices(len(templates), 1)]
    if (distance := raw_distances.min() * model.distance_scale) < _MIN_TEST_DISTANCE:
        raise build_model_error(
            f"arrays 'bases', 'bases_steps', 'block_weights', 'projection' and 'projection_steps' put unrelated "
            f"images at distance {distance:.2g}, expected at least {_MIN_TEST_DISTANCE}"
        )
    return model
