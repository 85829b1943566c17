import numpy as np

from mien.training.aligner_augmentation import generate_negative_image


def test_generate_negative_image_returns_8_bit_canvas_for_every_variant():
    rng = np.random.default_rng(0)
    images = [generate_negative_image(rng) for _ in range(50)]  # Enough to draw noise, text and ellipses.
    assert {(image.shape, image.dtype.name) for image in images} == {((160, 160), "uint8")}
    assert np.median([image.std() for image in images]) > 1
