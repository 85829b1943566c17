"""Training of the networks in `vision.alignment`. Requires scikit-learn, from the `train` dependency group.

Each regressor learns to undo random perturbations of a labeled transform. The face classifier is then trained on the
regressors' outputs, with the detectors' false positives as hard negatives.
"""

import cmath
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.neural_network import MLPClassifier, MLPRegressor  # type: ignore  # Untyped, and optional.

from mien.imaging.pyramid import Pyramid
from mien.imaging.transform import SimilarityTransform
from mien.inference.perceptron import Perceptron
from mien.training.aligner_augmentation import FaceAugmenter, generate_negative_image
from mien.training.aligner_labels import CANVAS_GEOMETRY, GROUND_TRUTH, TrainingFace, load_training_faces
from mien.training.perceptrons import anneal_learning_rate, export_perceptron
from mien.vision.alignment import Aligner, NetworkName, extract_features
from mien.vision.detectors.haar import HaarDetector
from mien.vision.detectors.yunet import YuNetDetector


class _PerturbationStd(NamedTuple):
    translation: float  # In eye distances.
    log_scale: float
    rotation: float  # In radians.


_PERTURBATION_STDS: dict[NetworkName, _PerturbationStd] = {
    "coarse": _PerturbationStd(0.22, 0.18, 0.30),
    "middle": _PerturbationStd(0.09, 0.08, 0.10),
    "fine": _PerturbationStd(0.04, 0.04, 0.045),
}
_PERTURBATIONS_PER_FACE = 4
_HARD_NEGATIVES_PER_FACE = 2
# Thresholds on `_compute_alignment_error`. An example between the first two is ambiguous, and is not used.
_MAX_POSITIVE_ERROR = 0.18
_MIN_NEGATIVE_ERROR = 0.35
_MIN_FALSE_POSITIVE_ERROR = 0.7
_INVERTED_FACE_PROBABILITY = 0.5  # That a negative image is an upside-down face instead of a synthetic one.
_CANVAS_MARGIN = 15  # In pixels, for a random initial transform.
_HIDDEN_LAYER_SIZES = (128, 64)
_BATCH_SIZE = 256
_REGRESSOR_L2_PENALTY = 0.1
_CLASSIFIER_L2_PENALTY = 0.02

type _Proposal = tuple[Pyramid, SimilarityTransform]


def train_aligner(directory: Path, yunet_path: Path, epoch_count: int, log: Callable[[str], None]) -> Aligner:
    """Train on the images in the subdirectories of `directory`. `log` receives each epoch's losses."""
    faces = list(load_training_faces(directory, yunet_path))
    trainer = _Trainer(np.random.default_rng(0), log)
    # Long training would overfit the noise in YuNet's labels, so a briefly trained aligner relabels the faces.
    labeler = trainer.train_regressors(faces, max(2, epoch_count // 4))
    faces = [_relabel_face(labeler, face) for face in faces]
    aligner = trainer.train_regressors(faces, epoch_count)
    hard_negatives = list(trainer.mine_hard_negatives(faces, yunet_path))
    face_classifier = trainer.train_face_classifier(aligner, faces, hard_negatives, max(2, epoch_count * 3 // 4))
    return Aligner({**aligner.networks, "face_classifier": face_classifier})


class _Trainer:
    """The training steps, which draw from one random generator."""

    def __init__(self, rng: np.random.Generator, log: Callable[[str], None]) -> None:
        self._rng, self._log, self._augmenter = rng, log, FaceAugmenter(rng)

    def train_regressors(self, faces: Sequence[TrainingFace], epoch_count: int) -> Aligner:
        """Return an aligner that has no face classifier."""
        networks = {
            name: MLPRegressor(
                hidden_layer_sizes=_HIDDEN_LAYER_SIZES,
                batch_size=_BATCH_SIZE,
                alpha=_REGRESSOR_L2_PENALTY,
                random_state=0,
            )
            for name in _PERTURBATION_STDS
        }
        target_scales = {
            name: np.array([std.translation, std.translation, std.log_scale, std.rotation], np.float32)
            for name, std in _PERTURBATION_STDS.items()
        }
        for epoch in range(epoch_count):
            pyramids = [self._augmenter.augment_face(face.pixels) for face in faces] * _PERTURBATIONS_PER_FACE
            for name, network in networks.items():
                samples = [(pyramid, self._sample_perturbation(name)) for pyramid in pyramids]
                features = np.array([extract_features(pyramid, transform, name) for pyramid, transform in samples])
                offsets = np.array(
                    [transform.compute_offset_to(GROUND_TRUTH) for _, transform in samples], np.complex64
                )
                anneal_learning_rate(network, epoch / epoch_count)
                network.partial_fit(features, offsets.view(np.float32) / target_scales[name])
            losses = ", ".join(f"{name} {network.loss_:.4f}" for name, network in networks.items())
            self._log(f"epoch {epoch + 1}: {losses}")
        return Aligner({name: export_perceptron(network, target_scales[name]) for name, network in networks.items()})

    def mine_hard_negatives(self, faces: Sequence[TrainingFace], yunet_path: Path) -> Iterator[_Proposal]:
        """Yield the detectors' false positives: on rotated faces, on synthetic images and on backgrounds."""
        detectors = HaarDetector(), YuNetDetector(yunet_path)
        for face in faces:
            rotated = np.ascontiguousarray(np.rot90(face.pixels, self._rng.choice([1, 2, 2, 3])))
            for pixels in [rotated, generate_negative_image(self._rng)] + [face.pixels] * face.is_only_face:
                pyramid = Pyramid(pixels)
                for proposal, _ in detectors[self._rng.integers(len(detectors))].propose_faces(pixels):
                    if pixels is not face.pixels or _compute_alignment_error(proposal) > _MIN_FALSE_POSITIVE_ERROR:
                        yield pyramid, proposal

    def train_face_classifier(
        self, aligner: Aligner, faces: Sequence[TrainingFace], hard_negatives: Sequence[_Proposal], epoch_count: int
    ) -> Perceptron:
        network = MLPClassifier(
            _HIDDEN_LAYER_SIZES, batch_size=_BATCH_SIZE, alpha=_CLASSIFIER_L2_PENALTY, random_state=0
        )
        for epoch in range(epoch_count):
            examples = [example for face in faces for example in self._generate_examples(aligner, face)]
            for index in self._rng.integers(len(hard_negatives), size=len(faces) * _HARD_NEGATIVES_PER_FACE):
                pyramid, proposal = hard_negatives[index]
                jitter = GROUND_TRUTH.compute_offset_to(self._sample_perturbation("middle"))
                transform = aligner.align_proposal(pyramid, proposal.apply_offset(*jitter))
                if _compute_alignment_error(transform) > _MIN_NEGATIVE_ERROR:
                    examples.append((extract_features(pyramid, transform, "face_classifier"), False))
            features, labels = map(np.array, zip(*examples, strict=True))
            anneal_learning_rate(network, epoch / epoch_count)
            network.partial_fit(features, labels, classes=[False, True])
            self._log(f"epoch {epoch + 1}: face_classifier {network.loss_:.4f}")
        return export_perceptron(network)

    def _generate_examples(self, aligner: Aligner, face: TrainingFace) -> Iterator[tuple[NDArray[np.float32], bool]]:
        """Align from perturbed and from random transforms. Yield the features, and whether each converged on a face."""
        rng = self._rng
        positive = self._augmenter.augment_face(face.pixels)
        if rng.random() < _INVERTED_FACE_PROBABILITY:
            negative = self._augmenter.augment_face(face.pixels[::-1])
        else:
            negative = Pyramid(generate_negative_image(rng))
        proposals = [(positive, self._sample_perturbation("middle")), (positive, self._sample_perturbation("coarse"))]
        for pyramid in [negative] + [positive] * face.is_only_face:
            log_scale_rotation = complex(rng.uniform(-1.2, 0.4), rng.normal(0, 0.3))
            center = complex(*rng.uniform(_CANVAS_MARGIN, CANVAS_GEOMETRY.width - _CANVAS_MARGIN, 2))
            eye_axis = CANVAS_GEOMETRY.eye_distance * cmath.exp(log_scale_rotation)
            proposals.append((pyramid, SimilarityTransform(center, eye_axis)))
        for pyramid, proposal in proposals:
            transform = aligner.align_proposal(pyramid, proposal)
            error = _compute_alignment_error(transform) if pyramid is positive else math.inf
            if not _MAX_POSITIVE_ERROR < error < _MIN_NEGATIVE_ERROR:
                yield extract_features(pyramid, transform, "face_classifier"), error <= _MAX_POSITIVE_ERROR

    def _sample_perturbation(self, network: NetworkName) -> SimilarityTransform:
        """Return GROUND_TRUTH with a random offset, of the magnitude that `network` corrects."""
        std = _PERTURBATION_STDS[network]
        dx, dy, log_scale, rotation = self._rng.normal(size=4) * self._rng.uniform(0.4, 1.5)
        return GROUND_TRUTH.apply_offset(
            complex(dx, dy) * std.translation, complex(log_scale * std.log_scale, rotation * std.rotation)
        )


def _relabel_face(aligner: Aligner, face: TrainingFace) -> TrainingFace:
    pyramid = Pyramid(face.pixels)
    return face._replace(pixels=pyramid.warp_face(aligner.refine_alignment(pyramid, GROUND_TRUTH), CANVAS_GEOMETRY))


def _compute_alignment_error(transform: SimilarityTransform) -> float:
    """Return the larger magnitude of the translation and the log_scale_rotation from GROUND_TRUTH to `transform`."""
    return max(map(abs, GROUND_TRUTH.compute_offset_to(transform)))
