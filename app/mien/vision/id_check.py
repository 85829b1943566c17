"""Which faces an ID check compares: the portrait of a card, and the person who holds it."""

from dataclasses import replace

from mien.imaging.image import LazyImage
from mien.vision.extractor import FaceExtractor
from mien.vision.face import AlignedFace
from mien.vision.quality import QualityLimits
from mien.vision.same_image import correlate_faces, is_same_image, measure_contrast

SAME_IMAGE_REASON = "same_image"
_MIN_PORTRAIT_SIZE_RATIO = 0.5  # A smaller face cannot outrank the largest one, however faint that is.
_MAX_FACE_COUNT = 8
# Beside a copy of the portrait, a face that is this similar to it, or this much fainter, is the card's second portrait.
_MIN_GHOST_CORRELATION, _MAX_GHOST_CONTRAST_RATIO = 0.85, 0.5


def extract_portrait(extractor: FaceExtractor, image: LazyImage, limits: QualityLimits) -> AlignedFace | None:
    """Return the face with the greatest product of size and contrast."""
    scan = extractor.start_scan(image)
    for scanned_eye_distance in scan.scan_levels():
        if scan.confident_count:
            scan.detect_secondary_faces(_MIN_PORTRAIT_SIZE_RATIO, scanned_eye_distance)
            break
    detections = scan.detections[: min(max(scan.confident_count, 1), _MAX_FACE_COUNT)]
    faces = [extractor.extract_detected_face(image, detection, limits) for detection in detections]
    return max(faces, key=lambda face: face.transform.eye_distance * measure_contrast(face.crop), default=None)


def extract_holder(
    extractor: FaceExtractor, image: LazyImage, portrait: AlignedFace, limits: QualityLimits
) -> AlignedFace | None:
    """Return the largest face that is not on the card. If all are, return the largest, rejected as `same_image`."""
    if not (faces := extractor.extract_faces(image, limits=limits)):
        return None
    if (largest := reject_copy(faces[0], portrait)) is faces[0]:
        return largest
    min_contrast = _MAX_GHOST_CONTRAST_RATIO * measure_contrast(largest.crop)
    others = (
        face
        for face in extractor.extract_faces(image, max_faces=_MAX_FACE_COUNT, limits=limits)
        if face.rejection_reason != "not_a_face"
        and measure_contrast(face.crop) > min_contrast
        and correlate_faces(portrait.crop, face.crop) < _MIN_GHOST_CORRELATION
    )
    return next(others, largest)


def reject_copy(face: AlignedFace, portrait: AlignedFace) -> AlignedFace:
    return replace(face, rejection_reason=SAME_IMAGE_REASON) if is_same_image(portrait, face) else face
