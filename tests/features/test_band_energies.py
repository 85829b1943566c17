import numpy as np

from mien.features.band_energies import FEATURE_COUNT, compute_band_energies


def average_cells(values, size):
    return values[52:164, 48:144].reshape(112 // size, size, 96 // size, size).mean(axis=(1, 3)).ravel()


def compute_reference(pixels):
    pixels = pixels.astype(float)
    cells = [average_cells(pixels, 8) + 4]
    for radius in (1, 2, 5):
        for axis in (1, 0):
            differences = 2 * pixels - np.roll(pixels, radius, axis) - np.roll(pixels, -radius, axis)
            cells.append(average_cells(np.abs(differences), 16) + 0.25)
    edges = 1 + np.abs(np.diff(pixels))[52:164, 48:144].reshape(7, 16, 96).sum(axis=1)
    unevenness = (1 + np.abs(edges[:, 2:] - edges[:, :-2]).sum(axis=1)) / edges.sum(axis=1)
    return np.log([*np.concatenate(cells) / cells[0].mean(), *unevenness, cells[0].mean()])


def test_band_energies_equal_the_reference():
    rng = np.random.default_rng(0)
    for pixels in (rng.integers(256, size=(192, 192), dtype=np.uint8), np.zeros((192, 192), np.uint8)):
        features = compute_band_energies(pixels)
        assert features.shape == (FEATURE_COUNT,)
        np.testing.assert_allclose(features, compute_reference(pixels), atol=1e-5)
