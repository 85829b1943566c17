"""The protocols that every engine and every fitted model implement."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from mien.engines.validation import Arrays as Arrays
from mien.errors import NotEnoughData
from mien.imaging.crop import Crop, CropCallback
from mien.matching.calibration import ConditionSensitivity, NonMatedDistribution
from mien.matching.distance import Metric, Templates, compute_distances

type Progress = Callable[[float], None]  # Receives the completed fraction, from 0 to 1.

_MIN_TRAINING_PERSON_COUNT = 3
_SCALE_SAMPLE_SIZE = 256
# `estimate_distance_scale` averages fewer pairs than this, and their raw distances sum to at least 1.
MAX_DISTANCE_SCALE = _SCALE_SAMPLE_SIZE**2


class Parameters(BaseModel):
    """The base class of an engine's hyperparameters. They come from users, so every field has a default and bounds."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Model(Protocol):
    """A fitted template extractor. It is immutable and thread-safe."""

    @property
    def metric(self) -> Metric: ...

    @property
    def template_size(self) -> int:
        """The size of one template in bytes."""

    @property
    def distance_scale(self) -> float:
        """The factor from a raw distance to the reported distance, which is about 1 for a non-mated pair."""

    @property
    def uses_color(self) -> bool:
        """Whether `encode` reads color. An image decodes faster in grayscale."""

    @property
    def has_deep_features(self) -> bool:
        """Whether the features are a deep network's, which tolerate blur, shadows and occlusion better than LBP."""

    @property
    def condition_sensitivity(self) -> ConditionSensitivity: ...

    @property
    def prefetch_encoding(self) -> CropCallback | None:
        """A function that starts on a second thread what `encode` will do with a crop. The template is the same."""

    def encode(self, crops: Sequence[Crop]) -> Templates:
        """Return the (len(crops), template_size) templates."""

    def to_arrays(self) -> Arrays:
        """Return the arrays from which `Engine.load_model` rebuilds this model. Their keys are a stored format."""


class Engine[P: Parameters](Protocol):
    """A recognition algorithm: it fits models, and loads stored ones."""

    @property
    def name(self) -> str: ...

    @property
    def parameter_type(self) -> type[P]: ...

    @property
    def max_training_faces(self) -> int:
        """The largest training set that `fit` uses; 0 if the engine is not trainable."""

    @property
    def starter_prior(self) -> NonMatedDistribution | None:
        """The starter model's non-mated distribution on the hardest gallery measured; None without a starter."""

    def load_starter_model(self) -> Model | None:
        """Return the pretrained model, which needs no gallery, or None if the engine has none."""

    def validate_training_set(self, person_ids: NDArray[np.int64], parameters: P) -> None:
        """Raise `NotEnoughData` unless faces with these (faces,) labels are enough for `fit`."""

    def fit(self, crops: Sequence[Crop], person_ids: NDArray[np.int64], parameters: P, progress: Progress) -> Model:
        """Fit a model on `crops` and their (faces,) labels. The result is deterministic."""

    def load_model(self, arrays: Arrays) -> Model:
        """Raise `ModelUnavailable` unless every array has a dtype, shape and values that `fit` could have produced."""

    def validate_arrays(self, arrays: Arrays) -> None:
        """Check `arrays` as `load_model` does, without opening any file that they refer to."""


def validate_person_count(engine_name: str, person_ids: NDArray[np.int64]) -> None:
    if (person_count := len(np.unique(person_ids))) < _MIN_TRAINING_PERSON_COUNT:
        raise NotEnoughData(
            f"The {engine_name} engine needs a training set of at least {_MIN_TRAINING_PERSON_COUNT} people, "
            f"and has {person_count}. Enroll more."
        )


def estimate_distance_scale(model: Model, crops: Sequence[Crop], person_ids: NDArray[np.int64]) -> float:
    """Return the factor that makes the mean non-mated distance 1, over the first face of each person."""
    first_indexes = np.unique(person_ids, return_index=True)[1][:_SCALE_SAMPLE_SIZE]
    templates = model.encode([crops[index] for index in first_indexes])
    pair_count = len(templates) * (len(templates) - 1)
    mean_distance = compute_distances(model.metric, templates, templates).sum() / pair_count
    if mean_distance == 0:
        raise NotEnoughData("Every training face has the same template. Enroll different people.")
    return 1 / float(mean_distance)
