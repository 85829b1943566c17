"""The face extraction pipeline: decode, detect, align, assess quality, crop."""

import math
from contextlib import nullcontext
from pathlib import Path

import cv2
import numpy as np

from mien.errors import InvalidRequest, MultipleFaces, NoFace, PoorQuality
from mien.imaging.crop import EYE_DISTANCE, Crop, CropCallback
from mien.imaging.image import LazyImage
from mien.imaging.transform import SimilarityTransform
from mien.observability.metrics import StageTimer
from mien.schemas import Pick
from mien.vision.alignment import Aligner
from mien.vision.aspect_ratio import AspectRatioEstimator
from mien.vision.detectors import DetectorName, create_detector
from mien.vision.face import AlignedFace, BoundingBox, Extraction
from mien.vision.face_region import FaceRegion, is_truncated, mirror_missing_pixels
from mien.vision.multiscale_scan import MultiScaleScan
from mien.vision.quality import REJECTION_MESSAGES, STRICT_LIMITS, FaceQuality, QualityLimits, measure_quality
from mien.vision.scan_levels import LevelScanner
from mien.vision.scan_prefetch import ScanPrefetcher
from mien.vision.verification import CONFIDENT_LOGIT, MIN_LOGIT, Detection

_MIN_ANNOTATED_EYE_DISTANCE = 4  # In pixels.
_MIN_FOREGROUND_SIZE_RATIO = 0.5  # Enrollment ignores a face under this fraction of the largest face's width.
_EARLY_STOP_IOU = 0.5  # The scan for a given box stops at a confident detection that overlaps it by more than this.
# A downscaled decode suffices for a probe while it has this many pixels between the eyes. Enrollment uses EYE_DISTANCE.
_MIN_DECODED_EYE_DISTANCE = 30.0
_RETAINED_BLOCK_BYTES = 2**24


class FaceExtractor:
    """Thread-safe. Raises ModelUnavailable if `detector` is `yunet` and its model file is unavailable."""

    def __init__(self, detector: DetectorName, model_dir: Path | None) -> None:
        cv2.setNumThreads(1)  # Requests run concurrently, and on small images a thread pool costs more than it saves.
        # Freeing one large block makes glibc keep smaller ones. Otherwise each detector pass would fault its pages in.
        np.empty(_RETAINED_BLOCK_BYTES, np.uint8)
        self._detector = create_detector(detector, model_dir)
        self._aligner, self._prefetcher = Aligner.load(), ScanPrefetcher(self._detector)
        self._aspect_ratio_estimator = AspectRatioEstimator.load()
        self.detector = self._detector.name
        self.locate_square = self._detector.locate_square

    def extract_faces(
        self, image: LazyImage, *, max_faces: int = 1, cropped: bool = False, limits: QualityLimits = STRICT_LIMITS
    ) -> list[AlignedFace]:
        """Return up to `max_faces` faces, largest first, including those that have a `rejection_reason`."""
        return self.extract_and_count_faces(image, max_faces=max_faces, cropped=cropped, limits=limits).faces

    def extract_and_count_faces(
        self,
        image: LazyImage,
        *,
        max_faces: int = 1,
        cropped: bool = False,
        limits: QualityLimits = STRICT_LIMITS,
        prefetch_encoding: CropCallback | None = None,
    ) -> Extraction:
        """As `extract_faces`. A detector pass verifies all of its proposals, so the count needs no further pass.

        While a core is idle, `prefetch_encoding` gets each crop as soon as it exists. Some may not be returned.
        """
        with nullcontext() if cropped else self._prefetcher.open_scanner(image) as scanner:
            with StageTimer("decode"):
                image.load()
            with StageTimer("find"):
                if scanner is None:
                    detection = self.start_scan(image).align_cropped_face()
                    return Extraction(
                        [self.extract_detected_face(image, detection, limits, cropped=True)], face_count=1
                    )
                on_crop = prefetch_encoding if self._prefetcher.has_idle_core else None
                return self._extract_scanned_faces(scanner, max_faces, limits, on_crop)

    def _extract_scanned_faces(
        self, scanner: LevelScanner, max_faces: int, limits: QualityLimits, on_crop: CropCallback | None
    ) -> Extraction:
        image, early_faces = scanner.image, dict[Detection, AlignedFace]()

        def extract_early(detection: Detection) -> None:
            """The first confident face nearly always ranks first, so its encoding overlaps the rest of its pass."""
            if not early_faces and _has_face_resolution(image, detection.transform):
                early_faces[detection] = self.extract_detected_face(image, detection, limits, on_crop=on_crop)

        scan = MultiScaleScan(scanner, self._aligner, extract_early if on_crop and max_faces == 1 else None)
        for _ in scan.scan_levels():
            if scan.confident_count >= max_faces:
                break
        faces = [
            early_faces.get(detection) or self.extract_detected_face(image, detection, limits, on_crop=on_crop)
            for detection in scan.detections[:max_faces]
        ]
        faces.sort(key=lambda face: -face.box.width * face.box.height)
        return Extraction(faces, face_count=max(len(faces), scan.confident_count))

    def extract_enrollment_face(
        self,
        image: LazyImage,
        which: BoundingBox | Pick | None = None,
        *,
        cropped: bool = False,
        limits: QualityLimits = STRICT_LIMITS,
    ) -> AlignedFace:
        """Return the face that `which`, a box or a rule, selects. Raises NoFace, MultipleFaces or PoorQuality."""
        scan = self.start_scan(image)
        if cropped:
            detection = scan.align_cropped_face()
        elif isinstance(which, BoundingBox):
            detection = _select_by_box(scan, image, which)
        else:
            detection = _select_by_rule(scan, image, which)
        image.ensure_resolution(detection.transform.eye_distance / EYE_DISTANCE)
        face = self.extract_detected_face(image, detection, limits, cropped=cropped)
        if face.rejection_reason:
            raise PoorQuality(REJECTION_MESSAGES[face.rejection_reason], reason=face.rejection_reason)
        return face

    def extract_face_at_eyes(
        self,
        image: LazyImage,
        left: tuple[float, float],
        right: tuple[float, float],
        limits: QualityLimits = STRICT_LIMITS,
    ) -> AlignedFace:
        """Crop at annotated (x, y) eye centers, without detection or refinement. `left` is left in the image."""
        image.load()
        transform = SimilarityTransform.from_eyes(complex(*left), complex(*right))
        is_inside = all(0 <= x <= image.width and 0 <= y <= image.height for x, y in (left, right))
        if not is_inside or math.dist(left, right) < _MIN_ANNOTATED_EYE_DISTANCE:
            raise InvalidRequest(
                f"The eyes must lie apart by at least {_MIN_ANNOTATED_EYE_DISTANCE} pixels, inside the "
                f"{image.width}x{image.height} image; got left={left}, right={right}."
            )
        _ensure_face_resolution(image, transform)
        crop = FaceRegion.from_image(image, transform).crop_face()
        quality = measure_quality(image.gray_pyramid, transform, crop)
        return _build_face(image, transform, crop, quality, quality.find_defect(limits))

    def start_scan(self, image: LazyImage) -> MultiScaleScan:
        image.load()
        return MultiScaleScan(LevelScanner(image, self._detector), self._aligner)

    def extract_detected_face(
        self,
        image: LazyImage,
        detection: Detection,
        limits: QualityLimits,
        *,
        cropped: bool = False,
        on_crop: CropCallback | None = None,
    ) -> AlignedFace:
        transform = detection.transform
        _ensure_face_resolution(image, transform)
        if detection.face_logit >= CONFIDENT_LOGIT:
            transform = self._aligner.refine_alignment(image.gray_pyramid, transform)
        region, is_cut_off = FaceRegion.from_image(image, transform), not cropped and is_truncated(image, transform)
        crop = mirror_missing_pixels(region.crop_face(), image, transform) if is_cut_off else region.crop_face()
        if on_crop:
            on_crop(crop)
        may_be_anamorphic = detection.is_confident and not cropped and not is_cut_off
        if may_be_anamorphic and (corrected := self._correct_aspect_ratio(image, region)):
            region, crop = corrected, corrected.crop_face()
        quality = measure_quality(region.gray_pyramid, region.transform, crop)
        rejection_reason = quality.find_defect(limits)
        if not detection.is_confident:
            # A defect can cause a low logit, and is then the more useful reason.
            defect = quality.find_defect(STRICT_LIMITS) if detection.face_logit >= MIN_LOGIT else None
            rejection_reason = defect or "not_a_face"
        return _build_face(image, transform, crop, quality, rejection_reason)

    def _correct_aspect_ratio(self, image: LazyImage, region: FaceRegion) -> FaceRegion | None:
        """Return an undistorted copy of `region` if the frame is anamorphic."""
        if (width_scale := self._aspect_ratio_estimator.estimate_width_scale(image, region.transform)) == 1:
            return None
        corrected = region.undo_width_scale(width_scale)
        transform = self._aligner.align_proposal(corrected.gray_pyramid, corrected.transform)
        if self._aligner.compute_face_logit(corrected.gray_pyramid, transform) < CONFIDENT_LOGIT:
            return None
        return corrected._replace(transform=self._aligner.refine_alignment(corrected.gray_pyramid, transform))


def _select_by_rule(scan: MultiScaleScan, image: LazyImage, rule: Pick | None) -> Detection:
    """Return the only foreground face, or the one that `rule` selects among several."""
    for scanned_eye_distance in scan.scan_levels():
        if scan.confident_count:
            scan.detect_secondary_faces(_MIN_FOREGROUND_SIZE_RATIO, scanned_eye_distance)
            break
    if not scan.detections:
        raise NoFace("No face was found. Send a photo in which one face looks at the camera.")
    largest = scan.detections[0]
    min_eye_distance = largest.transform.eye_distance * _MIN_FOREGROUND_SIZE_RATIO
    foreground = {
        _compute_box(image, detection.transform): detection
        for detection in scan.detections
        if detection.is_confident and detection.transform.eye_distance >= min_eye_distance
    }
    if len(foreground) < 2 or rule == "largest":
        return largest
    if rule == "central":
        return foreground[min(foreground, key=lambda box: box.compute_center_distance(image.width, image.height))]
    boxes = [box._asdict() for box in foreground]
    raise MultipleFaces(f"The photo shows {len(boxes)} faces. Pick one with box=x,y,width,height.", boxes=boxes)


def _select_by_box(scan: MultiScaleScan, image: LazyImage, box: BoundingBox) -> Detection:
    """Return the detection that has the highest intersection over union with `box`."""

    def compute_iou(detection: Detection) -> float:
        return box.compute_iou(_compute_box(image, detection.transform))

    for _ in scan.scan_levels():
        if any(detection.is_confident and compute_iou(detection) > _EARLY_STOP_IOU for detection in scan.detections):
            break
    best = max(filter(compute_iou, scan.detections), key=compute_iou, default=None)
    if best is None:
        raise NoFace("No face was found in the box. Give it as x,y,width,height in pixels of the upright photo.")
    return best


def _has_face_resolution(image: LazyImage, transform: SimilarityTransform) -> bool:
    return transform.eye_distance / image.gray_pyramid.reduction >= _MIN_DECODED_EYE_DISTANCE


def _ensure_face_resolution(image: LazyImage, transform: SimilarityTransform) -> None:
    if not _has_face_resolution(image, transform):
        image.ensure_resolution(transform.eye_distance / EYE_DISTANCE)


def _build_face(
    image: LazyImage, transform: SimilarityTransform, crop: Crop, quality: FaceQuality, rejection_reason: str | None
) -> AlignedFace:
    box, warning = _compute_box(image, transform), quality.find_defect(STRICT_LIMITS)
    return AlignedFace(box, crop, rejection_reason, warning, quality.condition.score, transform, quality)


def _compute_box(image: LazyImage, transform: SimilarityTransform) -> BoundingBox:
    return BoundingBox.from_transform(transform, image.width, image.height)
