"""Face alignment by cascaded regression (Dollár, Welinder and Perona, 2010), and face/non-face classification.

Each of three multilayer perceptrons reads HOG features at the current transform and predicts an offset to it. A fourth
classifies the result. The converged transform barely depends on the initial one, so both detectors give the same crop.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from mien.features.gradient_histograms import PATCH_SIZE, compute_gradient_histograms
from mien.imaging.crop import CropGeometry
from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform
from mien.inference.perceptron import Perceptron

type NetworkName = Literal["coarse", "middle", "fine", "face_classifier"]

WEIGHTS_PATH = Path(__file__).with_name("aligner.npz")
_LAYER_COUNT = 3
# A stored format: the key of a layer in the weights file is its network's prefix followed by its index.
_STORED_KEY_PREFIXES: dict[NetworkName, str] = {
    "coarse": "coarse",
    "middle": "middle",
    "fine": "fine",
    "face_classifier": "judge",
}
_LOOSE_GEOMETRY = CropGeometry(PATCH_SIZE, PATCH_SIZE, eye_distance=16.0, eye_row=19.0)
_TIGHT_GEOMETRY = CropGeometry(PATCH_SIZE, PATCH_SIZE, eye_distance=23.0, eye_row=15.0)
_INPUT_GEOMETRIES: dict[NetworkName, CropGeometry] = {
    "coarse": _LOOSE_GEOMETRY,
    "middle": _TIGHT_GEOMETRY,
    "fine": _TIGHT_GEOMETRY,
    "face_classifier": _TIGHT_GEOMETRY,
}


def extract_features(pyramid: Pyramid, transform: SimilarityTransform, network: NetworkName) -> NDArray[np.float32]:
    """Return the (FEATURE_COUNT,) input of `network` for the face at `transform` in a grayscale pyramid."""
    return compute_gradient_histograms(pyramid.warp_face(transform, _INPUT_GEOMETRIES[network]))


@dataclass(frozen=True)
class Aligner:
    networks: dict[NetworkName, Perceptron]

    @classmethod
    def load(cls, path: Path = WEIGHTS_PATH) -> Self:
        with np.load(path) as arrays:
            return cls(
                {
                    name: Perceptron(arrays[f"{prefix}{index}"] for index in range(_LAYER_COUNT))
                    for name, prefix in _STORED_KEY_PREFIXES.items()
                }
            )

    def save(self, path: Path) -> None:
        arrays = {
            f"{_STORED_KEY_PREFIXES[name]}{index}": layer
            for name, network in self.networks.items()
            for index, layer in enumerate(network.layers)
        }
        np.savez_compressed(path, allow_pickle=False, **arrays)

    def align_proposal(self, pyramid: Pyramid, proposal: SimilarityTransform) -> SimilarityTransform:
        """Align a detector's proposal accurately enough for `compute_face_logit`."""
        return self.apply_regressors(pyramid, proposal, ("coarse", "middle", "fine"))

    def refine_alignment(self, pyramid: Pyramid, transform: SimilarityTransform) -> SimilarityTransform:
        """Refine the result of `align_proposal`. Averaging with the mirrored patch's prediction reduces variance."""
        transform = self.apply_regressors(pyramid, transform, ("fine",))
        patch = pyramid.warp_face(transform, _INPUT_GEOMETRIES["fine"])
        offset = self._predict_offset("fine", compute_gradient_histograms(patch))
        mirrored_offset = self._predict_offset("fine", compute_gradient_histograms(patch[:, ::-1].copy()))
        translation = offset[0] - mirrored_offset[0].conjugate()
        log_scale_rotation = offset[1] + mirrored_offset[1].conjugate()
        return transform.apply_offset(translation / 2, log_scale_rotation / 2)

    def apply_regressors(
        self, pyramid: Pyramid, transform: SimilarityTransform, networks: Sequence[NetworkName]
    ) -> SimilarityTransform:
        for network in networks:
            offset = self._predict_offset(network, extract_features(pyramid, transform, network))
            transform = transform.apply_offset(*offset)
        return transform

    def compute_face_logit(self, pyramid: Pyramid, transform: SimilarityTransform) -> float:
        """Return the log odds that there is a face at `transform`."""
        features = extract_features(pyramid, transform, "face_classifier")
        return self.networks["face_classifier"].compute_outputs(features).item()

    def _predict_offset(self, network: NetworkName, features: NDArray[np.float32]) -> tuple[complex, complex]:
        """Return (translation, log_scale_rotation)."""
        x, y, log_scale, angle = self.networks[network].compute_outputs(features).tolist()
        return complex(x, y), complex(log_scale, angle)
