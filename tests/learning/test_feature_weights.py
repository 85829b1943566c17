import numpy as np

from mien.learning.feature_weights import fit_feature_weights


def test_feature_weights_follow_the_variance_ratio():
    # The columns: constant within a person, a little noisy, noisier than between people, constant.
    first = np.array([[0, 0, 0, 5], [2, 2, 1, 5], [4, 4, 0, 5]], np.float32)
    second = np.array([[0, 1, 3, 5], [2, 1, 4, 5], [4, 5, 3, 5]], np.float32)
    assert fit_feature_weights(first, second).tolist() == [1, 0.75, 0, 0]
