import numpy as np
import pytest

from mien.imaging.pyramid import Pyramid


@pytest.mark.parametrize("step", [0.5, 1, 3j, 5 - 4j])
@pytest.mark.parametrize("reduction", [1, 2])
def test_warp_region_preserves_position_at_every_level(step, reduction):
    y, x = (np.mgrid[:301, :403] + 0.5) * reduction - 0.5
    gaussian = (255 * np.exp(-(abs(x + 1j * y - (210 + 140j)) ** 2) / (4 * abs(step)) ** 2)).round().astype(np.uint8)
    region = Pyramid(gaussian, reduction).warp_region(210 + 140j - step * (20 + 15j), step, 41, 31)
    y, x = np.indices(region.shape)
    assert np.average(x + 1j * y, weights=region) == pytest.approx(20 + 15j, abs=0.05)


def test_warp_region_does_not_alias_fine_stripes():
    stripes = np.tile(np.array([0, 200], np.uint8), (200, 100))
    assert (Pyramid(stripes).warp_region(10 + 10j, 4.3, 30, 30) == 100).all()


def test_warp_region_is_exact_at_large_coordinates():
    strip = np.random.default_rng(0).integers(0, 256, (4, 60_000), np.uint8)
    assert (Pyramid(strip).warp_region(59_000, 1, 50, 4) == strip[:, 59_000:59_050]).all()
