import numpy as np
import pytest

from mien.imaging.crop import SIZE, Crop
from mien.learning.augmentation import augment_crop, generate_jittered_crops
from mien.learning.relighting import render_shading


def create_left_marked_crop(channels):
    pixels = np.zeros((SIZE, SIZE, *channels), np.uint8)
    pixels[60:130, 50:80] = 200
    return Crop(pixels, roll=5)


def is_marked_on_the_left(crop):
    return crop.pixels[:, : SIZE // 2].mean() > crop.pixels[:, SIZE // 2 :].mean()


@pytest.mark.parametrize("channels", [(), (3,)])
def test_jittered_crops_are_mirrored_at_even_indexes(channels):
    crop = create_left_marked_crop(channels)
    jittered_crops = generate_jittered_crops(crop, 4, np.random.default_rng(0))
    assert [(is_marked_on_the_left(copy), copy.roll) for copy in jittered_crops] == [(False, -5), (True, 5)] * 2
    assert {copy.pixels.shape for copy in jittered_crops} == {crop.pixels.shape}


@pytest.mark.parametrize("channels", [(), (3,)])
def test_augmented_crops_are_gray_unmirrored_and_distinct(channels):
    rng = np.random.default_rng(0)
    augmented_crops = [augment_crop(create_left_marked_crop(channels), rng) for _ in range(20)]
    assert all(crop.pixels.shape == (SIZE, SIZE) and is_marked_on_the_left(crop) for crop in augmented_crops)
    assert len({crop.pixels.tobytes() for crop in augmented_crops}) == 20


def test_shading_shadows_the_left_cheek_under_a_light_from_the_right():
    left_cheek, right_cheek = render_shading(azimuth_degrees=0, zenith_degrees=75)[110, [70, 122]]
    assert left_cheek < 0.05 < 0.5 < right_cheek
