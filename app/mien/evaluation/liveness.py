"""APCER and BPCER (ISO/IEC 30107-3) of passive liveness on labeled frames, and its calibration to their camera."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mien.arrays import FloatArray
from mien.datasets.image_files import is_image_file, list_files
from mien.errors import InvalidRequest, MienError, ModelUnavailable, NotEnoughData
from mien.evaluation.metrics import compute_wilson_interval
from mien.features.color_lbp import compute_color_lbp
from mien.imaging.image import LazyImage
from mien.learning.logistic_regression import fit_logistic_regression
from mien.vision import FaceExtractor
from mien.vision.liveness.passive import (
    SCORE_DECIMALS,
    LivenessCheck,
    LivenessPolicy,
    decide_liveness,
    encode_classifier,
    fuse_texture_score,
)

CURRENT, THRESHOLD_ONLY, WITH_TEXTURE = "current settings", "fitted threshold", "fitted threshold and texture"
MIN_FRAME_COUNT = 10  # Of each class, with a score.
_FOLD_COUNT = 5
_TEXTURE_PENALTY = 1e-3
_THRESHOLD_CANDIDATES = np.round(np.arange(0.05, 0.9995, 0.001), SCORE_DECIMALS)


class LabeledFrame(NamedTuple):
    path: Path
    species: str  # The kind of attack: the frame's subdirectory.
    failure: str | None  # Why it has no score. The service would refuse it.
    network_score: float = 0
    features: FloatArray = np.empty(0, np.float32)

    def compute_score(self, classifier: str | None) -> float:
        return (
            self.network_score
            if classifier is None
            else fuse_texture_score(self.network_score, self.features, classifier)
        )

    def is_accepted(self, policy: LivenessPolicy) -> bool:
        return not self.failure and decide_liveness(self.compute_score(policy.classifier), policy.threshold).is_live


@dataclass(frozen=True)
class ErrorRate:
    error_count: int
    frame_count: int
    rate: float | None
    interval: tuple[float, float] | None  # 95%, if the frames were independent.


@dataclass(frozen=True)
class ErrorRates:
    apcer: ErrorRate  # Attacks accepted, over all species.
    bpcer: ErrorRate  # Bona fide frames rejected, including those without a score.
    apcer_by_species: dict[str, ErrorRate]
    unscored: dict[str, int]  # The number of frames for each reason.


@dataclass(frozen=True)
class LivenessCalibration:
    policy: LivenessPolicy
    method: str
    rates: dict[str, ErrorRates]  # By method. Those of fitted methods are cross-validated.


def acquire_frames(
    extractor: FaceExtractor,
    check: LivenessCheck,
    directories: Sequence[Path],
    report_progress: Callable[[str, float], None] = lambda label, fraction: None,
) -> list[LabeledFrame]:
    """Return the largest face of each image under `directories`, in order of path."""
    frames = []
    for directory in directories:
        if not directory.is_dir() or not (paths := list(filter(is_image_file, list_files(directory)))):
            raise InvalidRequest(f"{directory} is not a directory that contains images.")
        for index, path in enumerate(paths):
            report_progress(f"Scoring {directory}", index / len(paths))
            subdirectories = path.relative_to(directory).parts[:-1]
            frames.append(_acquire_frame(extractor, check, path, (subdirectories or [directory.name])[0]))
    return frames


def compute_error_rates(
    bona_fide: Sequence[LabeledFrame], attacks: Sequence[LabeledFrame], policy: LivenessPolicy
) -> ErrorRates:
    return _summarize_decisions(
        bona_fide, attacks, {each.path: each.is_accepted(policy) for each in (*bona_fide, *attacks)}
    )


def calibrate_liveness(
    bona_fide: Sequence[LabeledFrame], attacks: Sequence[LabeledFrame], current: LivenessPolicy
) -> LivenessCalibration:
    """Fit a threshold, and add the texture classifier only if that lowers the held-out APCER plus BPCER."""
    classes = [[frame for frame in frames if not frame.failure] for frames in (bona_fide, attacks)]
    if min(map(len, classes)) < MIN_FRAME_COUNT:
        failures = Counter(frame.failure for frame in (*bona_fide, *attacks) if frame.failure)
        raise NotEnoughData(
            f"{len(classes[0])} bona fide and {len(classes[1])} attack frames have a score, expected at least "
            f"{MIN_FRAME_COUNT} of each. Frames without one: {dict(failures) or 'none'}."
        )
    if shared_paths := {frame.path.resolve() for frame in bona_fide} & {frame.path.resolve() for frame in attacks}:
        raise InvalidRequest(f"{min(shared_paths)} is among both the bona fide frames and the attacks.")
    rates = {CURRENT: compute_error_rates(bona_fide, attacks, current)}
    for method in (THRESHOLD_ONLY, WITH_TEXTURE):
        decisions: dict[Path, bool] = {}
        for training, held_out in _split_folds(classes):
            policy = _fit_policy(training, method)
            decisions |= {frame.path: frame.is_accepted(policy) for frames in held_out for frame in frames}
        rates[method] = _summarize_decisions(bona_fide, attacks, decisions)
    method = min(
        THRESHOLD_ONLY, WITH_TEXTURE, key=lambda name: (rates[name].apcer.rate or 0) + (rates[name].bpcer.rate or 0)
    )
    return LivenessCalibration(_fit_policy(classes, method), method, rates)


type _Classes = Sequence[Sequence[LabeledFrame]]  # The bona fide frames, then the attacks. All have a score.


def _acquire_frame(extractor: FaceExtractor, check: LivenessCheck, path: Path, species: str) -> LabeledFrame:
    try:
        faces = extractor.extract_faces(image := LazyImage(path.read_bytes(), color=True))
        evidence = check.collect_evidence(image, faces[0].transform) if faces else "no_face"
    except ModelUnavailable:
        raise
    except MienError as error:
        evidence = error.code
    if isinstance(evidence, str):
        return LabeledFrame(path, species, evidence)
    return LabeledFrame(path, species, None, evidence.network_score, compute_color_lbp(evidence.face_pixels))


def _split_folds(classes: _Classes) -> list[tuple[_Classes, _Classes]]:
    """Return (training, held-out) pairs. A fold is contiguous, because consecutive frames are nearly equal."""

    def select_frames(fold: int, is_held_out: bool) -> _Classes:
        return [
            [frame for index, frame in enumerate(frames) if (index * _FOLD_COUNT // len(frames) == fold) == is_held_out]
            for frames in classes
        ]

    return [(select_frames(fold, False), select_frames(fold, True)) for fold in range(_FOLD_COUNT)]


def _fit_policy(classes: _Classes, method: str) -> LivenessPolicy:
    if method == THRESHOLD_ONLY:
        return LivenessPolicy(_select_threshold(*([frame.network_score for frame in frames] for frames in classes)))
    # A classifier separates its own training frames, so the threshold comes from frames that it has not seen.
    scores: tuple[list[float], list[float]] = ([], [])
    for training, held_out in _split_folds(classes):
        classifier = _fit_classifier(training)
        for class_scores, frames in zip(scores, held_out, strict=True):
            class_scores += (frame.compute_score(classifier) for frame in frames)
    return LivenessPolicy(_select_threshold(*scores), _fit_classifier(classes))


def _fit_classifier(classes: _Classes) -> str:
    positives, negatives = (np.array([frame.features for frame in frames]) for frames in classes)
    return encode_classifier(fit_logistic_regression(positives, negatives, _TEXTURE_PENALTY))


def _select_threshold(bona_fide_scores: Sequence[float], attack_scores: Sequence[float]) -> float:
    """Return the median of the thresholds that minimize APCER plus BPCER."""
    candidates = _THRESHOLD_CANDIDATES[:, None]
    errors = (candidates > bona_fide_scores).mean(axis=1) + (candidates <= attack_scores).mean(axis=1)
    best = _THRESHOLD_CANDIDATES[np.isclose(errors, errors.min())]
    return float(best[len(best) // 2])


def _summarize_decisions(
    bona_fide: Sequence[LabeledFrame], attacks: Sequence[LabeledFrame], is_accepted: dict[Path, bool]
) -> ErrorRates:
    errors_by_species: dict[str, list[bool]] = {}
    for frame in attacks:
        errors_by_species.setdefault(frame.species, []).append(is_accepted.get(frame.path, False))
    return ErrorRates(
        apcer=_compute_rate([error for errors in errors_by_species.values() for error in errors]),
        bpcer=_compute_rate([not is_accepted.get(frame.path) for frame in bona_fide]),
        apcer_by_species={species: _compute_rate(errors) for species, errors in errors_by_species.items()},
        unscored=dict(Counter(frame.failure for frame in (*bona_fide, *attacks) if frame.failure)),
    )


def _compute_rate(errors: Sequence[bool]) -> ErrorRate:
    if not errors:
        return ErrorRate(0, 0, None, None)
    interval = compute_wilson_interval(np.array(errors), np.arange(len(errors)))
    return ErrorRate(sum(errors), len(errors), sum(errors) / len(errors), interval)
