import cv2
import numpy as np
import pytest

from mien.vision.detectors.yunet import MIN_SCORE, SOURCE, YuNetDetector


@pytest.mark.parametrize(
    ("width", "height"), [(64, 64), (96, 64), (85, 64), (130, 190), (427, 320), (640, 640), (1300, 700)]
)
def test_detect_faces_matches_opencv(yunet_directory, orl, width, height):
    # Three sizes of face, one for each of the network's feature maps.
    faces = [cv2.imread(str(orl[f"s{n}"][0]), cv2.IMREAD_GRAYSCALE) for n in range(1, 6)]
    scene = np.hstack([cv2.resize(faces[0], (368, 448)), np.tile(np.vstack(faces[1:]), 2)])
    pixels = cv2.resize(scene, (width, height), interpolation=cv2.INTER_AREA)
    opencv_detector = cv2.FaceDetectorYN.create(str(yunet_directory / SOURCE.file), "", (width, height), MIN_SCORE)
    expected = opencv_detector.detect(cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR))[1]
    detections = YuNetDetector(yunet_directory / SOURCE.file).detect_faces(pixels)
    assert len(detections) == len(expected)
    for row in expected:  # Rounding can reorder faces, and select another of a face's nearly equal boxes.
        nearest = detections[np.abs(detections[:, :2] - row[:2]).sum(axis=1).argmin()]
        np.testing.assert_allclose(nearest[:-1], row[:-1], atol=0.04 * row[3])
        assert nearest[-1] == pytest.approx(row[-1], abs=0.01)


def test_propose_faces_returns_nothing_for_blank_image(yunet_directory):
    assert YuNetDetector(yunet_directory / SOURCE.file).propose_faces(np.zeros((29, 29), np.uint8)) == []
