import cv2
import numpy as np
import pytest

from mien.vision.detectors.haar import CASCADE_PATH, WINDOW_SIZE, HaarDetector, load_cascade, scan_windows

CASCADE = load_cascade(CASCADE_PATH)


@pytest.fixture(scope="module")
def scene(orl):
    """Faces of about the window size, under a brightness gradient, at varied offsets from a strip's edge."""
    faces = [cv2.imread(str(photos[0]), cv2.IMREAD_GRAYSCALE) for photos in list(orl.values())[:18]]
    resized = [cv2.resize(face, (21, 27), interpolation=cv2.INTER_AREA) for face in faces]
    rows = np.vstack([np.hstack(resized[:9]), np.hstack(resized[9:])])
    return (rows * np.linspace(0.1, 1, rows.shape[1])).astype(np.uint8)


@pytest.mark.parametrize("stride", [1, 2])
def test_scan_windows_matches_opencv(scene, stride):
    opencv_cascade = cv2.CascadeClassifier(str(CASCADE_PATH))

    def is_detected(x, y):
        return len(
            opencv_cascade.detectMultiScale(scene[y : y + WINDOW_SIZE, x : x + WINDOW_SIZE], 1.2, minNeighbors=0)
        )

    height, width = scene.shape
    corners = (
        (x, y) for x in range(0, width - WINDOW_SIZE + 1, stride) for y in range(0, height - WINDOW_SIZE + 1, stride)
    )
    expected = [corner for corner in corners if is_detected(*corner)]
    assert len(expected) >= 5
    assert sorted(scan_windows(scene, stride, *CASCADE)) == expected


@pytest.mark.parametrize("eye_distance", [10, 17, 30])
def test_propose_faces_includes_every_opencv_detection(astronaut, eye_distance):
    scale = eye_distance / 43
    pixels = cv2.resize(np.asarray(astronaut.convert("L"))[:256, 100:356], None, None, scale, scale, cv2.INTER_AREA)
    proposals, boxes = (
        HaarDetector().propose_faces(pixels),
        cv2.CascadeClassifier(str(CASCADE_PATH)).detectMultiScale(pixels, 1.2, minNeighbors=0),
    )
    assert len(boxes)
    for x, y, side, _ in boxes:
        same_size = [proposal for proposal, _ in proposals if proposal.eye_distance == side / 2.57]
        assert (
            min(abs(proposal.center - complex(x + side / 2 - 0.5, y + 0.388 * side - 0.5)) for proposal in same_size)
            < 0.75
        )


@pytest.mark.parametrize("shape", [(19, 300), (20, 20), (300, 20)])
def test_propose_faces_returns_nothing_for_blank_image(shape):
    assert HaarDetector().propose_faces(np.full(shape, 200, np.uint8)) == []
