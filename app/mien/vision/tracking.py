"""Following faces from frame to frame, by position.

The aligner refines each face's predicted transform, which costs a small fraction of detection. The detector runs a few
times a second, and only where the scene has changed.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from mien.arrays import FloatArray
from mien.imaging.crop import CropGeometry
from mien.imaging.image import LazyImage
from mien.imaging.transform import SimilarityTransform
from mien.vision.extractor import FaceExtractor
from mien.vision.face import BoundingBox
from mien.vision.motion import Thumbnail, create_thumbnail, locate_motion
from mien.vision.verification import Detection

MAX_TRACK_COUNT = 20  # Of the faces in one frame, the largest are followed.
LOST_TIMEOUT_SECONDS = 2.0  # A face that is hidden for longer starts a new track.
_SCAN_INTERVAL_SECONDS = 0.24
_OCCUPIED_SCAN_INTERVAL_SECONDS = 0.48  # While a face is followed, most motion is that person's.
_REFRESH_INTERVAL_SECONDS = 5.0  # A still scene is scanned this often, since a change can be too faint to notice.
_MAX_CONTINUOUS_GAP_SECONDS = 0.5  # Between two frames, a longer time suffices for another person to step in.
_MAX_PREDICTION_SECONDS = 0.25
# A detection continues a track within this distance of its prediction, in eye distances, plus the drift in a second.
_BASE_GATE, _GATE_PER_SECOND = 1.5, 4.0
_SCALE_COST = 3.0  # The distance that a change of size by a factor of e counts as.
_APPEARANCE_GEOMETRY = CropGeometry(24, 28, eye_distance=12.0, eye_row=8.0)
_APPEARANCE_BLUR_SIGMA = 2.0  # Subtracting this blur removes the shading, which all faces share.
_MIN_CONTINUOUS_CORRELATION = 0.95  # Two people in the same light and pose reach 0.87, and in the same helmet 0.94.


@dataclass(eq=False)
class FaceTrack:
    detection: Detection
    box: BoundingBox
    appearance: FloatArray  # A unit vector, so that the dot product of two is their correlation.
    seconds: float  # When the face was last seen.
    is_visible: bool = True
    is_continuous: bool = True  # Whether it certainly is the same face as when it was seen before.
    velocity: complex = 0j  # In pixels a second.

    def predict_transform(self, seconds: float) -> SimilarityTransform:
        center, eye_axis = self.detection.transform
        elapsed_seconds = min(seconds - self.seconds, _MAX_PREDICTION_SECONDS)
        return SimilarityTransform(center + self.velocity * elapsed_seconds, eye_axis)

    def compute_cost(self, transform: SimilarityTransform, seconds: float) -> float:
        """Return the distance from the prediction to `transform`, as a fraction of the gate."""
        translation, log_scale_rotation = self.predict_transform(seconds).compute_offset_to(transform)
        gate = _BASE_GATE + _GATE_PER_SECOND * min(seconds - self.seconds, 1)
        return (abs(translation) + _SCALE_COST * abs(log_scale_rotation.real)) / gate

    def continue_with(self, observed: FaceTrack) -> None:
        elapsed_seconds = observed.seconds - self.seconds
        is_adjacent = self.is_visible and elapsed_seconds <= _MAX_CONTINUOUS_GAP_SECONDS
        self.is_continuous = is_adjacent and float(self.appearance @ observed.appearance) >= _MIN_CONTINUOUS_CORRELATION
        displacement = observed.detection.transform.center - self.detection.transform.center
        self.velocity = displacement / elapsed_seconds if is_adjacent and elapsed_seconds > 0 else 0j
        self.detection, self.box, self.appearance = observed.detection, observed.box, observed.appearance
        self.seconds, self.is_visible = observed.seconds, True


class FaceTracker:
    """The faces of one video. Not thread-safe."""

    def __init__(self, extractor: FaceExtractor) -> None:
        self._extractor = extractor
        self.tracks: list[FaceTrack] = []  # With those that are lost, until their timeout.
        self._followed_thumbnail: Thumbnail | None = None
        self._scanned_thumbnail: Thumbnail | None = None
        self._scan_seconds = self._refresh_seconds = -math.inf

    def update_tracks(self, image: LazyImage, seconds: float) -> None:
        """Advance to the frame `image`. `seconds` must not decrease."""
        self.tracks = [each for each in self.tracks if each.is_visible or seconds - each.seconds < LOST_TIMEOUT_SECONDS]
        visible_tracks = [track for track in self.tracks if track.is_visible]
        scan, thumbnail = self._extractor.start_scan(image), create_thumbnail(image)
        if seconds - self._refresh_seconds >= _REFRESH_INTERVAL_SECONDS:
            self._scanned_thumbnail, self._refresh_seconds = None, seconds
        interval_seconds = _OCCUPIED_SCAN_INTERVAL_SECONDS if visible_tracks else _SCAN_INTERVAL_SECONDS
        is_scan_due = seconds - self._scan_seconds >= interval_seconds
        region = locate_motion(image, thumbnail, self._scanned_thumbnail)
        if not (is_scan_due and region) and not locate_motion(image, thumbnail, self._followed_thumbnail):
            for track in visible_tracks:
                track.seconds, track.is_continuous, track.velocity = seconds, True, 0j
            return
        self._followed_thumbnail = thumbnail
        scan.verify_predictions([track.predict_transform(seconds) for track in visible_tracks])
        if region and (is_scan_due or scan.confident_count < len(visible_tracks)):
            scan.scan_region(region)
            self._scanned_thumbnail, self._scan_seconds = thumbnail, seconds
        detections = [detection for detection in scan.detections if detection.is_confident][:MAX_TRACK_COUNT]
        self._assign_faces([_observe_face(image, detection, seconds) for detection in detections], seconds)

    def _assign_faces(self, observations: list[FaceTrack], seconds: float) -> None:
        """Continue each track with its nearest face, greedily. Visible tracks choose before lost ones."""
        pairs = [
            (not track.is_visible, cost, track, observed)
            for track in self.tracks
            for observed in observations
            if (cost := track.compute_cost(observed.detection.transform, seconds)) <= 1
        ]
        unassigned_tracks = set(self.tracks)
        for _, _, track, observed in sorted(pairs, key=lambda pair: pair[:2]):
            if track in unassigned_tracks and observed in observations:
                track.continue_with(observed)
                unassigned_tracks.remove(track)
                observations.remove(observed)
        for track in unassigned_tracks:
            track.is_visible = False
        # The cap holds even if the caller's clock stands still, so that no lost track times out.
        self.tracks = sorted(self.tracks + observations, key=lambda track: not track.is_visible)[: 2 * MAX_TRACK_COUNT]


def _observe_face(image: LazyImage, detection: Detection, seconds: float) -> FaceTrack:
    patch = image.gray_pyramid.warp_face(detection.transform, _APPEARANCE_GEOMETRY).astype(np.float32)
    detail = (patch - cv2.GaussianBlur(patch, (0, 0), _APPEARANCE_BLUR_SIGMA)).ravel()
    box = BoundingBox.from_transform(detection.transform, image.width, image.height)
    return FaceTrack(detection, box, detail / max(float(np.linalg.norm(detail)), 1), seconds)
