"""The descriptor and its block projection, as tasks that a second thread can start before the caller needs them."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import njit

from mien.arrays import ByteArray, FloatArray, make_read_only
from mien.engines.mslbp.block_projection import BlockProjection, ProjectionWeights, write_coordinates
from mien.engines.mslbp.descriptor import (
    BAND_COUNT,
    CELL_COLUMNS,
    CELL_ROWS,
    CHANNELS_SHAPE,
    DESCRIPTOR_SHAPE,
    TILES_SHAPE,
    Descriptor,
    compute_mean_histogram,
    write_cell_row,
    write_channels,
    write_tile_histograms,
)
from mien.imaging.crop import SIZE, Crop
from mien.inference.work_queue import SharedTasks, WorkQueue, claim_task, finish_task, wait_for_tasks

_FIRST_BAND_TASK = 1  # The task before it writes the channels.
_FIRST_ROW_TASK = _FIRST_BAND_TASK + BAND_COUNT
_TASK_COUNT = _FIRST_ROW_TASK + CELL_ROWS


class CropAnalysis(NamedTuple):
    coordinates: FloatArray  # See `BlockProjection.project_descriptor`.
    mean_histogram: FloatArray


class PendingAnalysis:
    def __init__(self, projection: BlockProjection, crop: Crop, *, uses_second_thread: bool) -> None:
        self._descriptor = np.empty(DESCRIPTOR_SHAPE, np.uint8)
        self._coordinates = np.empty((2, projection.deviations.size), np.float32)
        pixels = make_read_only(crop.gray_pixels).reshape(SIZE, SIZE)
        buffers = np.empty(CHANNELS_SHAPE, np.uint8), np.empty(TILES_SHAPE, np.uint8), self._descriptor
        kernel = partial(_run_tasks, projection.weights, pixels, *buffers, self._coordinates)
        self._tasks = SharedTasks(kernel, uses_second_thread=uses_second_thread)

    def finish_analysis(self) -> CropAnalysis:
        self._tasks.finish_tasks()
        return CropAnalysis(self._coordinates, compute_mean_histogram(self._descriptor))


@njit(nogil=True, cache=True)
def _run_tasks(
    weights: ProjectionWeights,
    pixels: ByteArray,
    channels: ByteArray,
    tiles: ByteArray,
    descriptor: Descriptor,
    coordinates: FloatArray,
    queue: WorkQueue,
    waits: bool,
) -> None:
    task = claim_task(queue)
    while task < _TASK_COUNT:
        if task < _FIRST_BAND_TASK:
            write_channels(pixels, channels)
        elif task < _FIRST_ROW_TASK:
            wait_for_tasks(queue, _FIRST_BAND_TASK)
            write_tile_histograms(channels, task - _FIRST_BAND_TASK, tiles)
        else:
            wait_for_tasks(queue, _FIRST_ROW_TASK)
            row = task - _FIRST_ROW_TASK
            write_cell_row(tiles, row, descriptor)
            write_coordinates(weights, descriptor, row * CELL_COLUMNS, (row + 1) * CELL_COLUMNS, coordinates)
        finish_task(queue)
        task = claim_task(queue)
    if waits:
        wait_for_tasks(queue, _TASK_COUNT)
