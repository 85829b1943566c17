"""The forward pass of YuNet (Wu, Peng and Yu, 2023), for an input of any size."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mien.arrays import ByteArray, FloatArray, make_read_only
from mien.inference.convolution import Convolution, allocate_tensor
from mien.inference.fixed_point import (
    ONE,
    ShortArray,
    Unit,
    add_upsampled,
    apply_stem,
    apply_unit,
    build_stem_panels,
    pool_maxima,
)
from mien.inference.onnx_layers import read_layers
from mien.inference.simd import LANE_COUNT

STRIDES = (8, 16, 32)
CLASS_CHANNEL, BOX_CHANNEL, OBJECTNESS_CHANNEL, LANDMARK_CHANNEL = 0, 1, 5, 6  # The first of each head's channels.
_LEVEL_COUNT = len(STRIDES)
# The indexes of the units. Each feature map takes two backbone units, a neck and a head. Necks are coarsest first.
_FIRST_BACKBONE_UNIT, _FIRST_NECK, _FIRST_HEAD = 5, 11, 14
_LOGIT_DIVISOR = 8  # A logit can exceed the fixed-point range.
_OUTPUT_DIVISORS: FloatArray = np.ones(LANE_COUNT, np.float32)
_OUTPUT_DIVISORS[[CLASS_CHANNEL, OBJECTNESS_CHANNEL]] = _LOGIT_DIVISOR
OUTPUT_SCALES = _OUTPUT_DIVISORS / ONE  # Of each output channel.


class _PackedUnits(NamedTuple):
    """All units in three arrays, since numba unboxes each array of an argument separately."""

    panels: FloatArray
    filters: ShortArray
    shapes: NDArray[np.intp]  # For each unit, its `panels.shape[:2]`.

    @classmethod
    def from_units(cls, units: Sequence[Unit]) -> Self:
        panels = allocate_tensor(1, len(units), max(unit.panels.size for unit in units))[0]
        filters = np.zeros((len(units), *max(unit.filters.shape for unit in units)), np.int16)
        for index, unit in enumerate(units):
            panels[index, : unit.panels.size], filters[index, : len(unit.filters)] = unit.panels.ravel(), unit.filters
        return cls(panels, filters, np.array([unit.panels.shape[:2] for unit in units]))


class YuNetNetwork:
    """Thread-safe."""

    def __init__(self, path: Path) -> None:
        stem, *layers = cast(list[Convolution], read_layers(path))
        self._stems = {  # By channel count. The file takes BGR, and a gray image has three equal channels.
            1: build_stem_panels(stem._replace(weights=stem.weights.sum(axis=1, keepdims=True))),
            3: build_stem_panels(stem._replace(weights=stem.weights[:, ::-1])),
        }
        pairs = list(batched(layers, 2, strict=True))
        heads = [_merge_heads(pairs[_FIRST_HEAD + level :: _LEVEL_COUNT]) for level in range(_LEVEL_COUNT)]
        self._units = _PackedUnits.from_units([Unit.from_convolutions(*pair) for pair in pairs[:_FIRST_HEAD] + heads])

    def compute_outputs(self, pixels: ByteArray) -> tuple[ShortArray, ...]:
        """Return (rows, columns, 16) for each of STRIDES, in units of OUTPUT_SCALES, given gray or RGB `pixels`.

        The scores are logits. The input is zero-padded to a multiple of the largest stride, and to at least twice it.
        """
        pixels = make_read_only(pixels).reshape(*pixels.shape[:2], -1)
        return _run_network(self._stems[pixels.shape[2]], *self._units, pixels)


def _merge_heads(heads: Sequence[tuple[Convolution, ...]]) -> tuple[Convolution, ...]:
    """Return the pointwise and the depthwise layer of one unit that computes the four `heads` of a feature map."""
    pointwise, depthwise = map(_concatenate_outputs, zip(*heads, strict=True))
    weights = (depthwise.weights.T / _OUTPUT_DIVISORS).T
    return pointwise, depthwise._replace(weights=weights, biases=depthwise.biases / _OUTPUT_DIVISORS)


def _concatenate_outputs(layers: tuple[Convolution, ...]) -> Convolution:
    weights, biases, slopes, *_ = zip(*layers, strict=True)
    return Convolution(np.concatenate(weights), np.concatenate(biases), np.concatenate(slopes))


@njit(nogil=True, cache=True)
def _run_network(
    stem: FloatArray, panels: FloatArray, filters: ShortArray, shapes: NDArray[np.intp], pixels: ByteArray
) -> tuple[ShortArray, ...]:
    def get_unit(index: int) -> Unit:
        panel_count, row_count = shapes[index, 0], shapes[index, 1]
        unit_panels = panels[index, : panel_count * row_count * LANE_COUNT].reshape(panel_count, row_count, LANE_COUNT)
        return Unit(unit_panels, filters[index, :panel_count])

    height = max(len(pixels) + -len(pixels) % STRIDES[-1], 2 * STRIDES[-1])
    width = max(pixels.shape[1] + -pixels.shape[1] % STRIDES[-1], 2 * STRIDES[-1])
    tensor = apply_stem(stem, get_unit(0), pixels, height, width)
    for index in range(1, _FIRST_BACKBONE_UNIT):
        tensor = apply_unit(get_unit(index), tensor, index == _FIRST_BACKBONE_UNIT - 1)
    maps = [tensor] * _LEVEL_COUNT
    for level in range(_LEVEL_COUNT):
        index = _FIRST_BACKBONE_UNIT + 2 * level
        tensor = apply_unit(get_unit(index), pool_maxima(tensor) if level else tensor, False)
        maps[level] = tensor = apply_unit(get_unit(index + 1), tensor, False)
    for level in range(_LEVEL_COUNT - 1, -1, -1):
        if level < _LEVEL_COUNT - 1:
            add_upsampled(maps[level], tensor)
        tensor = apply_unit(get_unit(_FIRST_HEAD - 1 - level), maps[level], False)
        maps[level] = apply_unit(get_unit(_FIRST_HEAD + level), tensor, False)
    return maps[0], maps[1], maps[2]
