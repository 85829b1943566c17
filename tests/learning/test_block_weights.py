import numpy as np
import pytest

from mien.learning.block_weights import (
    BlockWeightOptions,
    compute_block_distances,
    compute_ratio_cost,
    fit_block_weights,
    select_nearest_non_mated,
    select_random_non_mated,
)


@pytest.fixture
def pairs():
    """Blocks 0 and 1 encode identity; blocks 2 and 3 are noise."""
    rng = np.random.default_rng(0)
    first, second = rng.standard_normal((2, 30, 4, 8), np.float32)
    second[:, :2] = first[:, :2] + 0.5 * second[:, :2]
    return first, second, np.arange(30)


def test_block_distances_match_the_definition(pairs):
    first, second, _ = pairs
    expected = np.square(first[:, None] - second).sum(axis=3)
    np.testing.assert_allclose(compute_block_distances(first, second), expected / expected.mean(), atol=1e-4)


def test_ratio_cost_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    weights, mated, non_mated = rng.uniform(0.5, 1.5, 4), rng.random((9, 4)), rng.random((9, 4))
    cost, gradient = compute_ratio_cost(weights, mated, non_mated, 0.5)
    finite_differences = [
        (compute_ratio_cost(weights + step, mated, non_mated, 0.5)[0] - cost) / 1e-6 for step in 1e-6 * np.eye(4)
    ]
    np.testing.assert_allclose(gradient, finite_differences, atol=1e-5)


def test_nearest_non_mated_selection_follows_the_weights():
    person_ids = np.array([0, 0, 1, 2])
    squared = np.tile(np.array([[0, 0], [0, 0], [1, 9], [9, 1]], np.float32), (4, 1, 1))
    assert select_nearest_non_mated(squared, np.array([1, 0.1]), person_ids).tolist() == [2, 2, 0, 0]
    assert select_nearest_non_mated(squared, np.array([0.1, 1]), person_ids).tolist() == [3, 3, 0, 0]


def test_random_non_mated_selection_excludes_mates():
    person_ids = np.array([0] * 9 + [1])
    assert (person_ids[select_random_non_mated(person_ids, np.random.default_rng(0))] != person_ids).all()


@pytest.mark.parametrize("selection", ["nearest", "random"])
def test_block_weights_grow_for_discriminative_blocks(pairs, selection):
    weights, costs = fit_block_weights(*pairs, BlockWeightOptions(selection=selection, learning_rate=1))
    assert weights[:2].min() > 1 > weights[2:].max()
    assert weights.mean() == pytest.approx(1)
    assert costs[-50:].mean() < costs[0]


def test_block_weights_stay_near_one_under_strong_shrinkage(pairs):
    unpenalized, penalized = (
        fit_block_weights(*pairs, BlockWeightOptions(shrinkage=shrinkage)).weights for shrinkage in (0, 100)
    )
    assert np.abs(penalized - 1).max() < 0.02 < 0.5 < np.abs(unpenalized - 1).max()
