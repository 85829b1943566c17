"""Block weights, fitted by gradient descent with hard negative mining.

Nikisins 2013, "Weighted Multi-scale Local Binary Pattern Histograms for Face Recognition", section IV.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.arrays import FloatArray, Histograms

type NonMatedSelection = Literal["nearest", "random", "none"]

_EPSILON = np.float32(1e-9)  # One image enrolled under two ids is a non-mated pair at distance 0.


class BlockWeightOptions(NamedTuple):
    selection: NonMatedSelection = "nearest"  # "none" leaves every weight at 1.
    iteration_count: int = 500
    reselection_interval: int = 20  # Iterations between selections of the nearest non-mated samples.
    learning_rate: float = 10
    temperature: float = 0.5  # Of the sigmoid in the cost.
    shrinkage: float = 0.3  # The strength of the L2 penalty toward weights of 1.


class BlockWeightFit(NamedTuple):
    weights: FloatArray  # (blocks,), with a mean of one
    costs: FloatArray  # (iterations,)


def fit_block_weights(
    first: Histograms, second: Histograms, person_ids: NDArray[np.int64], options: BlockWeightOptions
) -> BlockWeightFit:
    """Weight the blocks so that each row of `first` is nearer to its mate in `second` than to non-mated rows.

    `first` and `second` are (pairs, blocks, bins), and `person_ids` is (pairs,).
    """
    weights = np.ones(first.shape[1], np.float32)
    if options.selection == "none":
        return BlockWeightFit(weights, np.empty(0, np.float32))
    squared_distances = compute_block_distances(first, second)
    rows = np.arange(len(person_ids))
    mated = squared_distances[rows, rows]
    costs = np.empty(options.iteration_count, np.float32)
    rng = np.random.default_rng(0)
    shrinkage_step = 2 * options.learning_rate * options.shrinkage / len(weights)
    for step in range(options.iteration_count):
        if options.selection == "random":
            non_mated = squared_distances[rows, select_random_non_mated(person_ids, rng)]
        elif step % options.reselection_interval == 0:
            non_mated = squared_distances[rows, select_nearest_non_mated(squared_distances, weights, person_ids)]
        costs[step], gradient = compute_ratio_cost(weights, mated, non_mated, options.temperature)
        # The penalty is applied as a proximal step, which is stable for any `shrinkage`.
        weights = np.maximum(weights - options.learning_rate * gradient + shrinkage_step, 0)
        weights /= weights.mean()
    return BlockWeightFit(weights, costs)


def compute_block_distances(first: Histograms, second: Histograms) -> FloatArray:
    """Return the (len(first), len(second), blocks) squared Euclidean distances, scaled to a mean of about one."""
    squared_distances = np.matmul(first.transpose(1, 0, 2), second.transpose(1, 2, 0))
    squared_distances *= -2
    squared_distances += np.square(first).sum(axis=2).T[:, :, None]
    squared_distances += np.square(second).sum(axis=2).T[:, None, :]
    np.maximum(squared_distances, 0, out=squared_distances)
    squared_distances /= squared_distances.mean() or 1
    return squared_distances.transpose(1, 2, 0)


def select_nearest_non_mated(
    squared_distances: FloatArray, weights: FloatArray, person_ids: NDArray[np.int64]
) -> NDArray[np.int64]:
    """The paper's selection: return, for each pair, the index of the nearest non-mated pair under `weights`."""
    weighted = np.einsum("ijk,k->ij", squared_distances, np.square(weights))
    return np.where(person_ids[:, None] == person_ids, np.inf, weighted).argmin(axis=1)


def select_random_non_mated(person_ids: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
    """The paper's baseline: return, for each pair, the index of a random non-mated pair."""
    indexes = np.arange(len(person_ids))
    while (is_mated := person_ids[indexes] == person_ids).any():
        indexes[is_mated] = rng.integers(len(person_ids), size=is_mated.sum())
    return indexes


def compute_ratio_cost(
    weights: FloatArray, mated: FloatArray, non_mated: FloatArray, temperature: float
) -> tuple[float, FloatArray]:
    """Return the mean of sigmoid((d_mated / d_non_mated - 1) / temperature), a smooth error rate, and its gradient.

    `mated` and `non_mated` are (pairs, blocks) squared distances.
    """
    mated_distances, non_mated_distances = mated @ np.square(weights), non_mated @ np.square(weights) + _EPSILON
    ratio = mated_distances / non_mated_distances
    errors = (1 + np.tanh((ratio - 1) / (2 * temperature))) / 2
    derivatives = errors * (1 - errors) / (temperature * non_mated_distances)
    return float(errors.mean()), 2 * weights * (derivatives @ mated - (derivatives * ratio) @ non_mated) / len(errors)
