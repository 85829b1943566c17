import numpy as np

from mien.features.lbp1d import compute_global_histograms, compute_lbp1d_codes, compute_vertical_projections


def test_lbp1d_bits_run_left_to_right_and_include_ties():
    signal = np.array([9, 1, 5, 1, 5, 1, 1, 7, 1], np.uint16)
    assert compute_lbp1d_codes(signal)[4] == 1 + 4 + 64


def test_vertical_projections_sum_the_columns_of_each_block():
    image = np.arange(16, dtype=np.uint8).reshape(1, 4, 4)
    assert compute_vertical_projections(image, 2).tolist() == [[[4, 6], [8, 10], [20, 22], [24, 26]]]


def test_global_histograms_match_a_reference_loop():
    images = np.random.default_rng(0).integers(256, size=(2, 12, 24), dtype=np.uint8)
    for image, vector in zip(images, compute_global_histograms(images, [1, 2, 4]), strict=True):
        expected = []
        for grid in (1, 2, 4):
            for block in (block for band in np.vsplit(image, grid) for block in np.hsplit(band, grid)):
                signal, counts = np.pad(block.sum(axis=0), 4, mode="edge"), [0] * 256
                for i in range(4, len(signal) - 4):
                    neighbors = [*signal[i - 4 : i], *signal[i + 1 : i + 5]]
                    counts[sum(2**n for n, value in enumerate(neighbors) if value >= signal[i])] += 1
                expected += counts
        assert vector.tolist() == expected
