import cv2
import numpy as np
import pytest

from mien.imaging.crop import SIZE
from mien.training.capture_conditions import Condition, simulate_capture
from mien.training.occlusions import draw_eyeglasses, draw_face_mask
from mien.training.pose_regressor import move_landmarks

LEFT_EYE, RIGHT_EYE, MOUTH = (84, 72), (84, 119), (135, 96)


@pytest.mark.parametrize("condition", Condition)
def test_simulate_capture_is_seeded_and_keeps_its_input(condition):
    pixels = np.random.default_rng(0).integers(0, 256, (SIZE, SIZE), np.uint8)
    original = pixels.copy()
    first, again, other = (simulate_capture(pixels, condition, np.random.default_rng(seed))[0] for seed in (1, 1, 2))
    assert (first.shape, first.dtype) == ((SIZE, SIZE), np.uint8)
    assert (first == again).all()
    assert (first != other).any()
    assert (pixels == original).all()


@pytest.mark.parametrize("condition", [Condition.POSE, Condition.ASPECT_RATIO])
def test_move_landmarks_follows_the_warp(condition):
    landmark = np.array([[96, 111]], np.float32)
    pixels = cv2.GaussianBlur(cv2.circle(np.zeros((SIZE, SIZE), np.uint8), (96, 111), 2, 255, -1), (0, 0), 1)
    errors = []
    for seed in range(15):
        warped, coefficients = simulate_capture(pixels, condition, np.random.default_rng(seed))
        brightest = np.unravel_index(warped.argmax(), warped.shape)[::-1]
        errors.append(np.abs(move_landmarks(landmark, coefficients)[0] - brightest).max())
    assert np.median(errors) < 1


def test_dark_lenses_cover_the_eyes_and_a_mask_covers_the_mouth():
    white, rng = np.full((SIZE, SIZE), 255, np.uint8), np.random.default_rng(0)
    for pixels, expected in (
        (draw_eyeglasses(white, rng), [False, False, False]),
        (draw_eyeglasses(white, rng, has_dark_lenses=True), [True, True, False]),
        (draw_face_mask(white, rng), [False, False, True]),
    ):
        assert [pixels[point] < 255 for point in (LEFT_EYE, RIGHT_EYE, MOUTH)] == expected
