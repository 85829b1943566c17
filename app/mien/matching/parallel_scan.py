"""A top-k scan of several batches of templates, which threads share without returning to the interpreter.

The scan evicts the CPU's caches, after which one interpreted call takes as long as 2,000 templates do.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from numba import njit
from numba.typed import List

from mien.arrays import make_read_only
from mien.inference.work_queue import WorkQueue, claim_task, create_queue
from mien.matching.distance import Metric, Templates
from mien.matching.top_k import IdArray, TemplateBatch, TopArrays, TopKResult, scan_templates

type _Batch = tuple[IdArray, IdArray, Templates]

# One core cannot saturate the memory bandwidth, and a few can.
_MAX_THREAD_COUNT = min(4, os.process_cpu_count() or 1)
_MIN_BYTES_PER_THREAD = 1 << 23  # Less costs less to scan than to dispatch to a thread.
_TASK_BYTES = 1 << 21
_EXECUTOR = ThreadPoolExecutor(max(1, _MAX_THREAD_COUNT - 1), "scan")


class ParallelScan:
    """Thread-safe. It holds views of `batches`, of which there is at least one."""

    def __init__(self, metric: Metric, batches: Sequence[TemplateBatch]) -> None:
        first, *others = ((batch.face_ids, batch.person_ids, make_read_only(batch.templates)) for batch in batches)
        self._metric, self._batches = metric, _create_list(first)
        for batch in others:
            _append_batch(self._batches, batch)
        self._template_bytes = sum(batch.templates.size for batch in batches)

    def search_batches(self, probes: Templates, k: int) -> TopKResult:
        thread_count = min(_MAX_THREAD_COUNT, len(probes) * self._template_bytes // _MIN_BYTES_PER_THREAD)
        queue = create_queue()
        futures = [_EXECUTOR.submit(self._run_tasks, probes, k, queue) for _ in range(1, thread_count)]
        merged = self._run_tasks(probes, k, queue)
        for future in futures:
            if not future.cancel():  # A search never queues behind other searches.
                merged.merge(future.result())
        return merged

    def _run_tasks(self, probes: Templates, k: int, queue: WorkQueue) -> TopKResult:
        result = TopKResult(self._metric, probes, k)
        _scan_batches(int(self._metric), result.probes, self._batches, queue, result.top_arrays)
        return result


@njit(nogil=True, cache=True)
def _scan_batches(metric: int, probes: Templates, batches: list[_Batch], queue: WorkQueue, top: TopArrays) -> None:
    """Each thread claims the next range of rows, so that one that loses its core does not delay the result."""
    task, claimed_task, row_count = 0, claim_task(queue), max(1, _TASK_BYTES // probes.shape[1])
    for face_ids, person_ids, templates in batches:
        for start in range(0, len(templates), row_count):
            if task == claimed_task:
                end = start + row_count
                scan_templates(metric, probes, templates[start:end], face_ids[start:end], person_ids[start:end], top)
                claimed_task = claim_task(queue)
            task += 1


# The methods of `List` are compiled in every process that calls them from Python, whereas these kernels are cached.
@njit(cache=True)
def _create_list(batch: _Batch) -> list[_Batch]:
    return List([batch])


@njit(cache=True)
def _append_batch(batches: list[_Batch], batch: _Batch) -> None:
    batches.append(batch)
