import numpy as np
import pytest

from mien.matching.calibration import NonMatedDistribution
from mien.matching.prior_transfer import transfer_prior

PRIOR = NonMatedDistribution(0.83, 0.11)


@pytest.mark.parametrize("duplicate_fraction", [0.3, 0.9])
def test_transfer_prior_ignores_a_duplicate_group(duplicate_fraction):
    rng = np.random.default_rng(0)
    is_duplicate = np.arange(400) % 10 < 10 * duplicate_fraction
    is_mated = is_duplicate[:100, None] & is_duplicate
    before = np.where(is_mated, rng.normal(0.35, 0.03, (100, 400)), rng.normal(0.95, 0.05, (100, 400))).astype(
        np.float32
    )
    np.fill_diagonal(before, np.nan)
    after = before * np.where(is_mated, 2, 0.9)  # The fit pushes apart duplicates, which it treats as different people.
    assert transfer_prior(PRIOR, before, after, is_same_engine=True).mean == pytest.approx(
        PRIOR.mean * 0.9**2, rel=1e-3
    )


def test_transfer_prior_follows_a_power_law_change_of_scale():
    before = np.random.default_rng(0).normal(0.95, 0.05, (20, 200)).astype(np.float32)
    before[np.arange(20), np.arange(20)] = np.nan
    transferred = transfer_prior(PRIOR, before, 3 * before**2.5, is_same_engine=False)
    assert transferred.compute_quantile(0.001) ** (1 / transferred.power) == pytest.approx(
        3 * PRIOR.compute_quantile(0.001) ** 1.25, rel=1e-3
    )
