import numpy as np
import pytest

from mien.engines.mslbp.engine import Mslbp
from mien.engines.mslbp.texture_novelty import TextureSubspace, load_texture_subspace
from mien.imaging.crop import SIZE, Crop

ROWS, COLUMNS = np.indices((SIZE, SIZE))


def measure_novelty(pixels):
    analysis = Mslbp().load_starter_model().analyze_crop(Crop(pixels.clip(0, 255).astype(np.uint8)))
    return load_texture_subspace().measure_novelty(analysis.mean_histogram)


def test_novelty_is_low_for_unseen_faces_with_or_without_noise(portrait_crops):
    noise = np.random.default_rng(0).normal(0, 5, (SIZE, SIZE))
    assert max(measure_novelty(crop.gray_pixels + offset) for crop in portrait_crops for offset in (0, noise)) < 60


@pytest.mark.parametrize("pattern", [ROWS % 8 < 2, (ROWS + COLUMNS) % 14 < 3, (ROWS % 9 < 3) & (COLUMNS % 9 < 3)])
def test_novelty_is_high_under_a_pattern(portrait_crops, pattern):
    assert min(measure_novelty(crop.gray_pixels * (1 - 0.4 * pattern)) for crop in portrait_crops) > 65


def test_saved_subspace_measures_the_distance_from_the_span_of_its_samples(tmp_path):
    samples = np.float32([[0, 0, 1], [2, 0, 1], [0, 5, 1]])
    TextureSubspace.fit_histograms(samples).save_arrays(tmp_path / "subspace.npz")
    subspace = load_texture_subspace(tmp_path / "subspace.npz")
    assert subspace.measure_novelty(np.float32([7, -9, 4])) == pytest.approx(3, abs=1e-3)
