"""Detection of anamorphic frames, such as a camera's 16:9 view encoded as a 4:3 substream, from the shape of a face.

A multilayer perceptron regresses the logarithm of the horizontal scale from the HOG features of the aligned face.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mien.imaging.image import LazyImage
from mien.imaging.transform import SimilarityTransform
from mien.inference.perceptron import Perceptron
from mien.vision.alignment import extract_features

WEIGHTS_PATH = Path(__file__).with_name("aspect_ratio.npz")
_SQUEEZED_WIDTH_SCALE = (4 / 3) / (16 / 9)
# Undistorted faces have a standard deviation of about 0.07, and both distortions a magnitude of 0.29.
_MIN_LOG_WIDTH_SCALE = 0.2
_MIN_STRETCHED_ASPECT_RATIO = 1.3  # Stretching fills a wide frame. In any other, a wide face is taken as it is.
_MIN_EYE_DISTANCE = 22.0  # In pixels. About 2% of smaller faces would be taken as squeezed.
_MAX_ROLL_DEGREES = 20  # Beyond it, the face's axes are too far from those of the frame.


@dataclass(frozen=True)
class AspectRatioEstimator:
    network: Perceptron

    @classmethod
    def load(cls, path: Path = WEIGHTS_PATH) -> Self:
        return cls(Perceptron.load_weights(path))

    def save(self, path: Path) -> None:
        self.network.save_weights(path)

    def estimate_width_scale(self, image: LazyImage, transform: SimilarityTransform) -> float:
        """Return the factor by which the width of the face at `transform` was multiplied: 3/4, 1 or 4/3."""
        if transform.eye_distance < _MIN_EYE_DISTANCE or abs(transform.upright_roll) > _MAX_ROLL_DEGREES:
            return 1.0
        log_scale = self.network.compute_outputs(extract_features(image.gray_pyramid, transform, "fine")).item()
        if log_scale < -_MIN_LOG_WIDTH_SCALE:
            return _SQUEEZED_WIDTH_SCALE
        is_sideways = abs(transform.eye_axis.imag) > abs(transform.eye_axis.real)
        aspect_ratio = image.height / image.width if is_sideways else image.width / image.height
        if log_scale > _MIN_LOG_WIDTH_SCALE and aspect_ratio >= _MIN_STRETCHED_ASPECT_RATIO:
            return 1 / _SQUEEZED_WIDTH_SCALE
        return 1.0
