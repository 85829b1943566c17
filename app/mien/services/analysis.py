"""Stateless use cases: comparing two photos, and detecting faces. Nothing is stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from anyio import to_thread

from mien.engines.base import Model
from mien.engines.registry import DEFAULT_ENGINE
from mien.engines.shared_condition import measure_shared_condition
from mien.errors import ImageTooLarge, NoFace, UnreadableImage
from mien.gallery.model_cache import Engines, translate_model_errors
from mien.gallery.registry import GalleryRegistry
from mien.imaging.crop import Crop
from mien.imaging.decoding import EncodedImage
from mien.imaging.image import LazyImage
from mien.matching.calibration import (
    ConditionSensitivity,
    NonMatedDistribution,
    ThresholdCalibrator,
)
from mien.matching.decision import decide_verification
from mien.matching.distance import DISTANCE_DECIMALS, Templates, compute_distances
from mien.matching.fusion import TemplateFusion
from mien.observability.metrics import count_outcome
from mien.schemas import Key
from mien.schemas.analysis import (
    DEFAULT_COMPARE_FMR,
    DetectedFace,
    Detections,
    PhotoComparison,
    Point,
    Quality,
    StarterEngine,
)
from mien.services.identification import build_box
from mien.services.liveness import select_probe_check
from mien.vision import AlignedFace, FaceExtractor
from mien.vision.decode_limiter import DecodeLimiter
from mien.vision.id_check import extract_holder, extract_portrait, reject_copy
from mien.vision.liveness.passive import LivenessCheck, LivenessDetector
from mien.vision.quality import QualityLimits, select_quality_limits

# A card and a selfie seldom share a camera, so a network needs less margin than in a gallery, until their shared
# condition reaches about 0.06. Chosen with SFace on the London set, clean and degraded, and on side-lit Yale B.
_DEEP_SENSITIVITY = ConditionSensitivity(slope=20, max_offset=3.6, unknown_margin=-0.6)
_MIRRORING_MARGIN = 0.05  # Mirroring changes a distance by less than this.


class CompareOptions(NamedTuple):
    engine: StarterEngine | None = None  # By default, `neural` if its network needs no download.
    target_fmr: float = DEFAULT_COMPARE_FMR
    liveness: bool = False
    collection_name: str | None = None  # The collection whose liveness settings apply.
    max_faces: int | None = None  # Compare this many faces of `image`, instead of choosing the card's holder.


class _Comparator(NamedTuple):
    engine: str
    model: Model
    calibrator: ThresholdCalibrator
    limits: QualityLimits


@dataclass(frozen=True)
class AnalysisService:
    galleries: GalleryRegistry
    engines: Engines
    is_network_present: Callable[[], bool]
    extractor: FaceExtractor
    decode_limiter: DecodeLimiter
    liveness_detector: LivenessDetector
    _comparators: dict[str, _Comparator] = field(default_factory=dict)

    async def compare_photos(
        self, key: Key, image: bytes, reference: bytes, options: CompareOptions
    ) -> list[PhotoComparison]:
        """Return at least one comparison of a face in `image` with the portrait in `reference`. Raises NoFace."""
        check = await self._select_check(options.collection_name, options.liveness)
        comparator, portrait = await self._read_reference(key, reference, options.engine)
        compare = partial(self._compare_faces, comparator, portrait, options, check)
        comparisons = await self._process_field(key, "image", image, compare)
        for each in comparisons:
            count_outcome("compare", "match" if each.match else each.reason or "stranger")
        return comparisons

    async def load_reference(self, key: Key, reference: bytes) -> Callable[[AlignedFace], PhotoComparison]:
        """Return a function that compares a face, extracted under any engine's limits, with `reference`."""
        comparator, portrait = await self._read_reference(key, reference, None)

        def compare_face(face: AlignedFace) -> PhotoComparison:
            face = replace(face, rejection_reason=face.quality.find_defect(comparator.limits))
            return _decide_comparisons(comparator, portrait, [reject_copy(face, portrait)], DEFAULT_COMPARE_FMR)[0]

        return compare_face

    async def detect_faces(
        self, key: Key, image: bytes, max_faces: int, *, liveness: bool = False, collection_name: str | None = None
    ) -> Detections:
        check = await self._select_check(collection_name, liveness)
        return await self.decode_limiter.process_image(key.id, image, partial(self._detect_faces, max_faces, check))

    async def _read_reference(
        self, key: Key, reference: bytes, engine_name: str | None
    ) -> tuple[_Comparator, AlignedFace]:
        if (comparator := self._comparators.get(engine_name or "neural")) is None:
            comparator = await to_thread.run_sync(self._load_comparator, engine_name)
        extract = partial(self._extract_portrait, comparator)
        return comparator, await self._process_field(key, "reference", reference, extract)

    async def _select_check(self, collection_name: str | None, is_requested: bool) -> LivenessCheck | None:
        collection = (
            await to_thread.run_sync(self.galleries.get_collection, collection_name) if collection_name else None
        )
        return await select_probe_check(self.liveness_detector, collection, is_requested)

    async def _process_field[T](self, key: Key, name: str, data: bytes, process: Callable[[EncodedImage], T]) -> T:
        """An error names the field, since the request has two images."""
        try:
            return await self.decode_limiter.process_image(key.id, data, process)
        except (ImageTooLarge, NoFace, UnreadableImage) as error:
            raise type(error)(f"{name}: {error.detail}", **error.extra) from None

    def _load_comparator(self, engine_name: str | None) -> _Comparator:
        name = engine_name or ("neural" if self.is_network_present() else DEFAULT_ENGINE)
        if name not in self._comparators:
            with translate_model_errors():
                model, prior = self.engines[name].load_starter_model(), self.engines[name].starter_prior
            assert model is not None and prior is not None  # True of every StarterEngine.
            limits = select_quality_limits(has_deep_features=model.has_deep_features, is_enrollment=False)
            self._comparators[name] = _Comparator(name, model, create_calibrator(model, prior), limits)
        return self._comparators[name]

    def _extract_portrait(self, comparator: _Comparator, encoded_image: EncodedImage) -> AlignedFace:
        image = LazyImage(encoded_image, color=comparator.model.uses_color)
        if (portrait := extract_portrait(self.extractor, image, comparator.limits)) is None:
            raise NoFace("No face was found in the photo.")
        return portrait

    def _compare_faces(
        self,
        comparator: _Comparator,
        portrait: AlignedFace,
        options: CompareOptions,
        check: LivenessCheck | None,
        encoded_image: EncodedImage,
    ) -> list[PhotoComparison]:
        image = LazyImage(encoded_image, color=comparator.model.uses_color or check is not None)
        if options.max_faces:
            faces = self.extractor.extract_faces(image, max_faces=options.max_faces, limits=comparator.limits)
            faces = [reject_copy(face, portrait) for face in faces]
        else:
            faces = [face] if (face := extract_holder(self.extractor, image, portrait, comparator.limits)) else []
        if not faces:
            raise NoFace("No face was found in the photo.")
        if check:
            faces = [check.check_face(image, face) for face in faces]
        return _decide_comparisons(comparator, portrait, faces, options.target_fmr)

    def _detect_faces(self, max_faces: int, check: LivenessCheck | None, encoded_image: EncodedImage) -> Detections:
        image = LazyImage(encoded_image, color=check is not None)
        faces, face_count = self.extractor.extract_and_count_faces(image, max_faces=max_faces)
        confident_faces = [face for face in faces if face.rejection_reason != "not_a_face"]
        return Detections(
            faces=[_describe_face(check.check_face(image, face) if check else face) for face in confident_faces],
            face_count=face_count - len(faces) + len(confident_faces),
        )


def create_calibrator(model: Model, prior: NonMatedDistribution) -> ThresholdCalibrator:
    return ThresholdCalibrator(prior, _DEEP_SENSITIVITY if model.has_deep_features else model.condition_sensitivity)


def measure_pair_distance(model: Model, crops: Sequence[Crop], templates: Templates, threshold: float) -> float:
    """Return the distance of two `crops`, given their `templates`.

    Near `threshold`, a network also encodes their mirror images, and each face's mean template has less noise.
    """
    distance = _compute_pair_distance(model, templates)
    if not model.has_deep_features or abs(distance - threshold) > _MIRRORING_MARGIN:
        return distance
    fusions = [TemplateFusion(model.metric) for _ in crops]
    for fusion, crop, template in zip(fusions, crops, templates, strict=True):
        fusion.add_template(template[None], 1)
        fusion.add_template(model.encode([Crop(crop.pixels[:, ::-1].copy())]), 1)
    return _compute_pair_distance(model, np.concatenate([fusion.template for fusion in fusions]))


def _compute_pair_distance(model: Model, templates: Templates) -> float:
    raw_distance = compute_distances(model.metric, templates[:1], templates[1:]).item()
    return round(raw_distance * model.distance_scale, DISTANCE_DECIMALS)


def _decide_comparisons(
    comparator: _Comparator, portrait: AlignedFace, faces: Sequence[AlignedFace], target_fmr: float
) -> list[PhotoComparison]:
    model, comparisons = comparator.model, []
    templates = model.encode([portrait.crop, *(face.crop for face in faces)])
    for index, face in enumerate(faces, 1):
        condition = measure_shared_condition(model, face.capture, portrait.capture)
        threshold = round(
            comparator.calibrator.compute_verification_threshold(target_fmr, 1, condition), DISTANCE_DECIMALS
        )
        distance = measure_pair_distance(model, [portrait.crop, face.crop], templates[[0, index]], threshold)
        is_match = decide_verification(distance, threshold, face.rejection_reason or portrait.rejection_reason)
        defects = (
            ("image", face.rejection_reason),
            ("reference", portrait.rejection_reason),
            ("image", face.quality_warning),
            ("reference", portrait.quality_warning),
        )
        rejected_field, reason = next((each for each in defects if each[1] and not is_match), (None, None))
        comparisons.append(
            PhotoComparison(
                match=is_match,
                distance=distance,
                threshold=threshold,
                reason=reason,
                rejected_field=rejected_field,
                box=build_box(face.box),
                reference_box=build_box(portrait.box),
                engine=comparator.engine,
                liveness=face.liveness,
            )
        )
    return comparisons


def _describe_face(face: AlignedFace) -> DetectedFace:
    eyes = (face.transform.map_point(x) for x in (-0.5, 0.5))
    left_eye, right_eye = (Point(x=round(eye.real, 1), y=round(eye.imag, 1)) for eye in eyes)
    measured = face.quality
    quality = Quality(
        eye_distance=round(measured.eye_distance, 1),
        brightness=round(measured.brightness, 1),
        sharpness=round(measured.sharpness, 3),
        occlusion=round(max(measured.condition.mask, measured.condition.dark_lenses), 3),
    )
    return DetectedFace(
        box=build_box(face.box),
        left_eye=left_eye,
        right_eye=right_eye,
        quality=quality,
        reason=face.rejection_reason,
        liveness=face.liveness,
    )
