"""Passive presentation attack detection on one frame. It fails closed: a face without a score is not live."""

import base64
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mien.arrays import ByteArray, FloatArray
from mien.features.color_lbp import compute_color_lbp
from mien.imaging.image import LazyImage
from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform
from mien.observability.metrics import StageTimer
from mien.schemas.liveness import DEFAULT_LIVENESS_THRESHOLD, Liveness
from mien.vision.detectors.base import FaceSquare
from mien.vision.face import AlignedFace
from mien.vision.liveness.networks import MIN_CROP_FACTOR, LivenessNetwork, locate_network_files, open_network

type SquareLocator = Callable[[Pyramid, SimilarityTransform], FaceSquare]

PRESENTATION_ATTACK_REASON = "presentation_attack"
LIVENESS_MESSAGES = {
    PRESENTATION_ATTACK_REASON: "The face appears to be a print or a screen. Send a camera frame of the person.",
    "too_close": "The face fills too much of the image for a liveness check. Send the whole camera frame.",
    "no_color": "The image has no color, which a liveness check needs. Send a color camera frame.",
    "too_small": "The face is too small for a liveness check. Send one with more pixels between the eyes.",
}
SCORE_DECIMALS = 4
_MIN_EYE_DISTANCE = 16.0  # In pixels: a face about 40 px wide.
_MIN_DECODED_EYE_DISTANCE = 64.0  # A larger face may be read from a downscaled decode.
_MIN_CHROMA = 2.0  # The mean range of a pixel's channels. A gray image stored as RGB has less.
_WEIGHT_DTYPE = "<f4"
_DOWNLOAD_TIMEOUT_SECONDS = 30.0


class LivenessPolicy(NamedTuple):
    """What `mien liveness calibrate` fits to a camera."""

    threshold: float = DEFAULT_LIVENESS_THRESHOLD
    classifier: str | None = None  # A logistic regression on color LBP, as `schemas.LivenessClassifier`.


class LivenessEvidence(NamedTuple):
    network_score: float  # The mean of the networks' probabilities that the face is live.
    face_pixels: ByteArray  # An upright RGB square.

    def compute_score(self, classifier: str | None) -> float:
        if classifier is None:
            return self.network_score
        return fuse_texture_score(self.network_score, compute_color_lbp(self.face_pixels), classifier)


def encode_classifier(weights: ArrayLike) -> str:
    return base64.b64encode(np.asarray(weights, _WEIGHT_DTYPE).tobytes()).decode()


def fuse_texture_score(network_score: float, features: FloatArray, classifier: str) -> float:
    """Return the mean of `network_score` and the classifier's probability. Weights that are not finite give 0."""
    if not np.isfinite(weights := np.frombuffer(base64.b64decode(classifier), _WEIGHT_DTYPE)).all():
        return 0.0
    logit = float(np.append(features.astype(np.float64), 1) @ weights)
    return (network_score + (1 + math.tanh(logit / 2)) / 2) / 2


def decide_liveness(score: float, threshold: float) -> Liveness:
    is_live = (score := round(score, SCORE_DECIMALS)) >= threshold
    return Liveness(score=score, is_live=is_live, reason=None if is_live else PRESENTATION_ATTACK_REASON)


def fuse_liveness(frames: Sequence[Liveness], threshold: float) -> Liveness:
    """Decide on the mean score of one face's `frames`. If none has a score, the last one gives the reason."""
    scores = [frame.score for frame in frames if frame.score is not None]
    return decide_liveness(sum(scores) / len(scores), threshold) if scores else frames[-1]


@dataclass(frozen=True)
class LivenessCheck:
    """Thread-safe. Every `image` must have been opened with `color=True`, and must be the whole camera frame."""

    networks: Sequence[LivenessNetwork]
    locate_square: SquareLocator
    policy: LivenessPolicy

    def check_face(self, image: LazyImage, face: AlignedFace) -> AlignedFace:
        """Return `face` with its `liveness`, and with a `rejection_reason` unless it is live."""
        with StageTimer("liveness"):
            liveness = self.assess_liveness(image, face.transform)
        is_overridden = not liveness.is_live and face.rejection_reason not in ("not_a_face", "same_image")
        reason = liveness.reason if is_overridden else face.rejection_reason
        return replace(face, liveness=liveness, rejection_reason=reason)

    def assess_liveness(self, image: LazyImage, transform: SimilarityTransform) -> Liveness:
        if isinstance(evidence := self.collect_evidence(image, transform), str):
            return Liveness(score=None, is_live=False, reason=evidence)
        return decide_liveness(evidence.compute_score(self.policy.classifier), self.policy.threshold)

    def collect_evidence(self, image: LazyImage, transform: SimilarityTransform) -> LivenessEvidence | str:
        """Return the evidence, or the reason why the face cannot be checked."""
        if transform.eye_distance < _MIN_EYE_DISTANCE:
            return "too_small"
        image.ensure_resolution(transform.eye_distance / _MIN_DECODED_EYE_DISTANCE)
        if image.pyramid is image.gray_pyramid:
            return "no_color"
        square = self.locate_square(image.pyramid, transform)
        if min(image.width, image.height) < MIN_CROP_FACTOR * square.side:
            return "too_close"
        turn_count = round(transform.roll / 90)
        face_pixels = _crop_square(image.pyramid, square, 1, turn_count)
        if np.ptp(face_pixels[:: 1 + len(face_pixels) // 8, :: 1 + len(face_pixels) // 8], axis=2).mean() < _MIN_CHROMA:
            return "no_color"
        probabilities = [
            network.compute_live_probability(_crop_square(image.pyramid, square, network.crop_factor, turn_count))
            for network in self.networks
        ]
        return LivenessEvidence(sum(probabilities) / len(probabilities), face_pixels)


class LivenessDetector:
    """Loads the networks on first use. Thread-safe."""

    def __init__(self, preset_or_path: str, model_dir: Path | None, locate_square: SquareLocator) -> None:
        self._preset_or_path, self._model_dir, self._locate_square = preset_or_path, model_dir, locate_square
        self._networks: list[LivenessNetwork] = []
        self._lock = threading.Lock()

    @property
    def is_loaded(self) -> bool:
        return bool(self._networks)

    def create_check(self, policy: LivenessPolicy) -> LivenessCheck:
        """Raises ModelUnavailable. Unless `is_loaded`, it may block for a download."""
        if not self._networks:
            files = locate_network_files(self._preset_or_path, self._model_dir, _DOWNLOAD_TIMEOUT_SECONDS)
            with self._lock:
                self._networks = self._networks or [open_network(*file) for file in files]
        return LivenessCheck(self._networks, self._locate_square, policy)


def _crop_square(pyramid: Pyramid, square: FaceSquare, factor: float, turn_count: int) -> ByteArray:
    """Return `square` enlarged by `factor`, then shrunk and shifted to lie inside the image, and turned upright."""
    pixels, center = pyramid.pixels, square.center / pyramid.reduction
    height, width = pixels.shape[:2]
    side = int(min(square.side * factor / pyramid.reduction, width, height))
    left = int(min(max(center.real - side / 2, 0), width - side))
    top = int(min(max(center.imag - side / 2, 0), height - side))
    return np.rot90(pixels[top : top + side, left : left + side], turn_count)
