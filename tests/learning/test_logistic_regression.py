import numpy as np
from sklearn.linear_model import LogisticRegression

from mien.learning.logistic_regression import fit_logistic_regression


def test_weights_equal_those_of_scikit_learn():
    random = np.random.default_rng(0)
    positives, negatives = random.normal(0.3, 1, (30, 5)), random.normal(0, 1, (10, 5))
    reference = LogisticRegression(alpha=0.01 * 40, class_weight="balanced", tol=1e-10)
    reference.fit(np.concatenate([positives, negatives]), [1] * 30 + [0] * 10)
    expected = np.append(reference.coef_, reference.intercept_)
    np.testing.assert_allclose(fit_logistic_regression(positives, negatives, 0.01), expected, atol=1e-5)
