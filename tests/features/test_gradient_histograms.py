import numpy as np
from scipy.ndimage import uniform_filter

from mien.features.gradient_histograms import CELL_SIZE, GRID_SIZE, PATCH_SIZE, compute_gradient_histograms


def compute_reference_histograms(patch):
    intensity = np.sqrt(patch + 4.0)
    gradient = intensity[1:-1, 2:] - intensity[1:-1, :-2] + 1j * (intensity[2:, 1:-1] - intensity[:-2, 1:-1])
    angle_differences = np.abs(np.angle(gradient * np.exp(-1j * np.pi / 4 * np.arange(8))[:, None, None]))
    votes = np.abs(gradient) * np.sin(np.maximum(0, np.pi / 4 - angle_differences)) / np.sin(np.pi / 4)
    cell_centers = CELL_SIZE * np.arange(1, GRID_SIZE + 1)[:, None]
    weights = np.maximum(0, 1 - np.abs(np.arange(PATCH_SIZE - 2) + 0.5 - cell_centers) / CELL_SIZE)
    histograms = weights @ votes @ weights.T
    contrast = uniform_filter(histograms.sum(axis=0), 3, mode="nearest") + 1
    return (np.sqrt(8 * histograms / contrast) - 0.8).transpose(1, 0, 2).ravel()


def test_gradient_histograms_match_numpy_reference(astronaut):
    noise = np.random.default_rng(0).integers(0, 256, (PATCH_SIZE, PATCH_SIZE), np.uint8)
    for patch in noise, np.array(astronaut.convert("L").resize(noise.shape)), np.zeros_like(noise):
        np.testing.assert_allclose(compute_gradient_histograms(patch), compute_reference_histograms(patch), atol=2e-3)
