"""The forward pass of the preset networks, which consist of depthwise separable convolutions.

SFace's is a MobileNetV1 (Howard et al., 2017). MobileFaceNet (Chen et al., 2018) adds inverted residual blocks.
"""

import platform
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from numba import njit

from mien.arrays import FloatArray
from mien.inference.concurrency import InferenceTracker
from mien.inference.convolution import (
    Convolution,
    DepthwiseLayer,
    PointwiseLayer,
    allocate_tensor,
    apply_depthwise,
    apply_pointwise,
    extract_patches,
    write_pointwise,
)
from mien.inference.onnx_layers import Normalization, read_layers
from mien.inference.simd import LANE_COUNT
from mien.inference.work_queue import SharedTasks, WorkQueue, claim_task, finish_task, wait_for_tasks

_HAS_INT16_DOT_PRODUCT = platform.machine() in ("x86_64", "AMD64")
_MIN_INT16_INPUT_COUNT = 64  # With fewer inputs, quantization costs more than it saves.
_BAND_ROW_COUNT = 7  # The intermediate results of a band stay in the L2 cache.


class _Block(NamedTuple):
    depthwise: DepthwiseLayer  # It has no panels in the first block, a full 3x3 convolution, or in a 1x1 expansion.
    pointwise: PointwiseLayer
    is_residual: bool  # The output is added to the input of the block before this one.


class _Head(NamedTuple):
    """An affine map of each value, then a dense layer. With one row of `offsets`, the pixels are summed."""

    scales: FloatArray  # (pixels, channels)
    offsets: FloatArray  # (pixels or 1, channels)
    dense: PointwiseLayer


class SeparableNetwork:
    """Thread-safe. An inference that overlaps no other uses two cores, and its output is the same.

    `mean` and `deviation` are the normalization that the file applies before its first convolution.
    """

    def __init__(self, path: Path, size: int, mean: float, deviation: float) -> None:
        *layers, last_layer, dense = read_layers(path)
        self._blocks = _build_blocks(cast(list[Convolution], layers))
        self._size, self._mean, self._deviation, self._buffer_size = size, mean, deviation, 0
        for depthwise, pointwise, _ in self._blocks:
            size //= depthwise.stride
            self._buffer_size = max(self._buffer_size, size * size * len(pointwise.panels) * LANE_COUNT)
        self._head = _build_head(last_layer, cast(Convolution, dense), size * size)
        self._tracker = InferenceTracker()

    def compute_embedding(self, tensor: FloatArray) -> FloatArray:
        """`tensor` is (1, 3, size, size)."""
        padded = np.zeros((self._size + 2, self._size + 2, 3), np.float32)
        padded[1:-1, 1:-1] = (tensor[0].transpose(1, 2, 0) - self._mean) / self._deviation
        buffers = allocate_tensor(1, 2, self._buffer_size)[0]
        embedding = np.empty((len(self._head.dense.panels), LANE_COUNT), np.float32)
        run_tasks = partial(_run_tasks, self._blocks, self._head, padded, buffers, embedding)
        with self._tracker.track_inference():
            SharedTasks(run_tasks, uses_second_thread=self._tracker.has_idle_core).finish_tasks()
        return embedding.ravel()


def _build_blocks(convolutions: list[Convolution]) -> tuple[_Block, ...]:
    blocks, depthwise = [], None
    for convolution in convolutions:
        if convolution.weights.shape[1] == 1:
            depthwise = DepthwiseLayer.from_convolution(convolution)
        else:
            depthwise = depthwise or DepthwiseLayer(np.empty((0, 0, 0), np.float32), convolution.stride)
            blocks.append(_Block(depthwise, _build_pointwise_layer(convolution), convolution.is_residual))
            depthwise = None
    return tuple(blocks)


def _build_head(last_layer: Convolution | Normalization, dense: Convolution, pixel_count: int) -> _Head:
    """`last_layer` is a normalization before flattening, or a depthwise convolution as large as its input."""
    if isinstance(last_layer, Normalization):
        scales, offsets = (np.tile(array, (pixel_count, 1)) for array in last_layer)
    else:
        scales, offsets = last_layer.weights.reshape(-1, pixel_count).T.copy(), last_layer.biases[None].copy()
    # The file flattens (channels, height, width). To a convolution, height times width is one long kernel row.
    weights = dense.weights.reshape(len(dense.weights), scales.shape[1], 1, len(offsets))
    return _Head(scales, offsets, _build_pointwise_layer(dense._replace(weights=weights)))


def _build_pointwise_layer(convolution: Convolution) -> PointwiseLayer:
    uses_int16 = _HAS_INT16_DOT_PRODUCT and convolution.weights.shape[1] >= _MIN_INT16_INPUT_COUNT
    return PointwiseLayer.from_convolution(convolution, uses_int16=uses_int16)


@njit(nogil=True, cache=True)
def _run_tasks(
    blocks: tuple[_Block, ...],
    head: _Head,
    tensor: FloatArray,
    buffers: FloatArray,
    embedding: FloatArray,
    queue: WorkQueue,
    waits: bool,
) -> None:
    """A task is a band of one block's rows, or half of the head. The blocks write to the two `buffers` in turn."""
    task, first_task, size = claim_task(queue), 0, len(tensor) - 2
    for index in range(len(blocks)):
        block = blocks[index]
        size, channel_count = size // block.depthwise.stride, len(block.pointwise.panels) * LANE_COUNT
        output = buffers[index % 2, : size * size * channel_count].reshape(size, size, channel_count)
        band_count = max(size // _BAND_ROW_COUNT, 2)
        while task < first_task + band_count:
            wait_for_tasks(queue, first_task)
            start, stop = (task - first_task) * size // band_count, (task - first_task + 1) * size // band_count
            _write_band(block, tensor, index == 0, start, output[start:stop])
            finish_task(queue)
            task = claim_task(queue)
        tensor, first_task = output, first_task + band_count
    while task < first_task + 2:
        wait_for_tasks(queue, first_task)
        half = slice((task - first_task) * len(embedding) // 2, (task - first_task + 1) * len(embedding) // 2)
        layer = PointwiseLayer(head.dense.panels[half], head.dense.parameters[half], head.dense.uses_int16)
        write_pointwise(layer, _flatten_pixels(tensor, head), embedding[half])
        finish_task(queue)
        task = claim_task(queue)
    if waits:
        wait_for_tasks(queue, first_task + 2)


@njit(nogil=True, cache=True)
def _write_band(block: _Block, tensor: FloatArray, is_image: bool, first_row: int, output: FloatArray) -> None:
    stride = block.depthwise.stride
    if is_image:
        inputs = extract_patches(tensor[first_row * stride : (first_row + len(output)) * stride + 2], stride)
    elif len(block.depthwise.panels):
        inputs = apply_depthwise(block.depthwise, tensor, first_row, len(output))
    else:
        inputs = tensor[first_row : first_row + len(output)]
    if not block.is_residual:
        write_pointwise(block.pointwise, inputs, output)
        return
    residuals, sums = apply_pointwise(block.pointwise, inputs).ravel(), output.ravel()
    for index in range(len(sums)):
        sums[index] += residuals[index]


@njit(nogil=True, cache=True)
def _flatten_pixels(tensor: FloatArray, head: _Head) -> FloatArray:
    pixels, outputs = tensor.reshape(head.scales.shape), head.offsets.copy()
    for pixel in range(len(pixels)):
        row = outputs[pixel % len(outputs)]
        for channel in range(len(row)):
            row[channel] += pixels[pixel, channel] * head.scales[pixel, channel]
    return outputs.reshape(1, 1, -1)
