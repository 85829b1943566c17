"""The search index over one model's templates, and its exact in-memory implementation."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from mien.matching.distance import CACHE_LINE_BYTES, Metric, Templates
from mien.matching.parallel_scan import ParallelScan
from mien.matching.top_k import NO_PERSON_ID, IdArray, TemplateBatch, TopKResult

_MAX_CHUNK_BYTES = 1 << 25
_MIN_BUFFER_ROWS = 64
_BUFFER_GROWTH_FACTOR = 4
_MIN_LIVE_FRACTION = 0.75  # A chunk with more removed rows than this allows is compacted.


class Index(Protocol):
    """One thread at a time may modify an index, while any number search it."""

    @property
    def can_serve_replaced_model(self) -> bool:
        """Whether the index can still be searched after another model is activated, while that model's index loads."""

    @property
    def size_bytes(self) -> int:
        """The memory that it holds in this process."""

    def load(self, batches: Iterable[TemplateBatch]) -> None:
        """Fill a new index. `batches` is lazy, and an index that reads the database itself may ignore it."""

    def apply_changes(self, added: TemplateBatch, removed_face_ids: Sequence[int]) -> None:
        """A face that is both removed and added has moved to another person. Repeating a call changes no search."""

    def search(self, probes: Templates, k: int) -> TopKResult:
        """Return the `k` nearest people to each probe."""


class FlatIndex:
    """An exhaustive scan over chunks of templates, with lock-free reads.

    Rows never move during a search: new rows fill the last chunk's spare capacity, and a resized chunk is a copy.
    """

    can_serve_replaced_model = True

    def __init__(self, metric: Metric, template_size: int) -> None:
        self._metric = metric
        self._template_size = template_size
        self._max_chunk_rows = max(1, _MAX_CHUNK_BYTES // template_size)
        self._tail_buffer = self._allocate_buffer(0)  # The last chunk, with its spare capacity.
        self._publish_chunks([self._tail_buffer])

    @property
    def size_bytes(self) -> int:
        return sum(array.nbytes for chunk in self._chunks for array in chunk)

    def load(self, batches: Iterable[TemplateBatch]) -> None:
        for batch in batches:
            self.add_templates(batch)

    def add_templates(self, batch: TemplateBatch) -> None:
        while len(batch.face_ids):
            *chunks, tail = self._chunks
            if len(tail.face_ids) == self._max_chunk_rows:
                chunks, tail = [*chunks, tail], tail.select_rows(slice(0))
                self._tail_buffer = self._allocate_buffer(self._max_chunk_rows)
            filled_count = len(tail.face_ids)
            if filled_count == len(self._tail_buffer.face_ids):
                # The first chunk grows by reallocation, so that a small collection takes little memory and one scan.
                capacity = min(max(_MIN_BUFFER_ROWS, _BUFFER_GROWTH_FACTOR * filled_count), self._max_chunk_rows)
                self._tail_buffer = self._allocate_buffer(capacity)
                _copy_rows(tail, self._tail_buffer, 0)
            row_count = min(len(batch.face_ids), len(self._tail_buffer.face_ids) - filled_count)
            _copy_rows(batch.select_rows(slice(row_count)), self._tail_buffer, filled_count)
            self._publish_chunks([*chunks, self._tail_buffer.select_rows(slice(filled_count + row_count))])
            batch = batch.select_rows(slice(row_count, None))

    def apply_changes(self, added: TemplateBatch, removed_face_ids: Sequence[int]) -> None:
        # Rows are removed after the additions, so that no search misses a face that moves to another person.
        face_ids = np.array(removed_face_ids)
        removed_rows = [_find_rows(chunk, face_ids) for chunk in self._chunks] if len(face_ids) else []
        self.add_templates(added)
        if not removed_rows:
            return
        chunks = list(self._chunks)
        for index, rows in enumerate(removed_rows):
            chunks[index].person_ids[rows] = NO_PERSON_ID
            if len(rows) and (is_live := chunks[index].person_ids != NO_PERSON_ID).mean() < _MIN_LIVE_FRACTION:
                chunks[index] = chunks[index].select_rows(is_live)
                if index == len(chunks) - 1:
                    self._tail_buffer = chunks[index]
        self._publish_chunks([chunk for chunk in chunks[:-1] if len(chunk.face_ids)] + chunks[-1:])

    def search(self, probes: Templates, k: int) -> TopKResult:
        return self._scan.search_batches(probes, k)

    def copy_by_person(self) -> TemplateBatch:
        """Return all rows in one batch, sorted by person id."""
        order = np.argsort(np.concatenate([chunk.person_ids for chunk in self._chunks]), kind="stable")
        target_rows, output, start = np.argsort(order), self._allocate_buffer(len(order)), 0
        for chunk in self._chunks:
            rows, start = target_rows[start : start + len(chunk.face_ids)], start + len(chunk.face_ids)
            output.face_ids[rows], output.person_ids[rows], output.templates[rows] = chunk
        return output

    def _publish_chunks(self, chunks: list[TemplateBatch]) -> None:
        """`chunks` are the filled rows of each. Readers hold the list, so it is copy-on-write."""
        self._chunks, self._scan = chunks, ParallelScan(self._metric, chunks)

    def _allocate_buffer(self, row_count: int) -> TemplateBatch:
        # Alignment to a cache line saves the scan a split load in every vector.
        size_bytes = row_count * self._template_size
        memory = np.empty(size_bytes + CACHE_LINE_BYTES, np.uint8)
        aligned = memory[-memory.ctypes.data % CACHE_LINE_BYTES :][:size_bytes]
        templates = aligned.reshape(row_count, self._template_size)
        return TemplateBatch(np.empty(row_count, np.int64), np.empty(row_count, np.int64), templates)


def _find_rows(chunk: TemplateBatch, face_ids: IdArray) -> IdArray:
    rows = np.flatnonzero((chunk.face_ids >= face_ids.min()) & (chunk.face_ids <= face_ids.max()))
    return rows[np.isin(chunk.face_ids[rows], face_ids)] if len(rows) else rows


def _copy_rows(source: TemplateBatch, target: TemplateBatch, start: int) -> None:
    view = target.select_rows(slice(start, start + len(source.face_ids)))
    view.face_ids[:], view.person_ids[:], view.templates[:] = source
