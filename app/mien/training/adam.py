"""The Adam optimizer (Kingma and Ba 2015), with a linear warmup and a linear decay of the learning rate."""

from collections.abc import Sequence

import numpy as np

from mien.arrays import FloatArray

_FIRST_MOMENT_DECAY, _SECOND_MOMENT_DECAY = 0.9, 0.99
_EPSILON = 1e-12
_WARMUP_FRACTION = 0.05  # Of the steps.


class Adam:
    """Updates `parameters` in place, each at its own peak learning rate. The rates reach 0 after `step_count` steps."""

    def __init__(
        self, parameters: Sequence[FloatArray], learning_rates: Sequence[float | FloatArray], step_count: int
    ) -> None:
        self._parameters, self._learning_rates, self._step_count = parameters, learning_rates, step_count
        self._moments = [np.zeros((2, *parameter.shape), parameter.dtype) for parameter in parameters]
        self._step = 0

    def apply_gradients(self, gradients: Sequence[FloatArray]) -> None:
        schedule = min((self._step + 1) / (_WARMUP_FRACTION * self._step_count), 1 - self._step / self._step_count)
        self._step += 1
        bias_correction = (1 - _SECOND_MOMENT_DECAY**self._step) ** 0.5 / (1 - _FIRST_MOMENT_DECAY**self._step)
        for parameter, gradient, (first, second), learning_rate in zip(
            self._parameters, gradients, self._moments, self._learning_rates, strict=True
        ):
            first += (1 - _FIRST_MOMENT_DECAY) * (gradient - first)
            second += (1 - _SECOND_MOMENT_DECAY) * (gradient * gradient - second)
            parameter -= learning_rate * schedule * bias_correction * first / (np.sqrt(second) + _EPSILON)
