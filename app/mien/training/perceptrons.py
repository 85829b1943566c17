"""Training of `vision.perceptron`'s layers with scikit-learn, from the `train` dependency group."""

import math
from collections.abc import Callable

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor  # type: ignore  # Untyped, and optional.

from mien.arrays import FloatArray
from mien.inference.perceptron import Perceptron

_BATCH_SIZE, _LEARNING_RATE = 256, 2e-3


def train_regressor(
    features: FloatArray,
    targets: FloatArray,
    loss_weights: FloatArray,
    hidden_layer_sizes: tuple[int, int],
    l2_penalty: float,
    epoch_count: int,
    log: Callable[[str], None],
) -> Perceptron:
    """`log` receives each epoch's loss. The standardization of the features is folded into the first layer."""
    mean, std = features.mean(axis=0), features.std(axis=0)
    network = MLPRegressor(
        hidden_layer_sizes=hidden_layer_sizes,
        batch_size=_BATCH_SIZE,
        learning_rate_init=_LEARNING_RATE,
        alpha=l2_penalty,
        random_state=0,
    )
    for epoch in range(epoch_count):
        anneal_learning_rate(network, epoch / epoch_count)
        network.partial_fit((features - mean) / std, targets * loss_weights)
        log(f"epoch {epoch + 1}: {network.loss_:.4f}")
    network.coefs_[0] /= std[:, None]
    network.intercepts_[0] -= mean @ network.coefs_[0]
    return export_perceptron(network, np.reciprocal(loss_weights))


def anneal_learning_rate(network: MLPRegressor | MLPClassifier, progress: float) -> None:
    """Apply cosine annealing, with `progress` in [0, 1]."""
    if hasattr(network, "_optimizer"):  # scikit-learn has no public schedule for Adam.
        network._optimizer.learning_rate_init = network.learning_rate_init * (1 + math.cos(math.pi * progress)) / 2


def export_perceptron(network: MLPRegressor | MLPClassifier, output_scale: FloatArray | float = 1.0) -> Perceptron:
    *hidden_layers, output_layer = (np.vstack(pair) for pair in zip(network.coefs_, network.intercepts_, strict=True))
    return Perceptron([*hidden_layers, output_layer * output_scale])
