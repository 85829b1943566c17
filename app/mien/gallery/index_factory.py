"""The indexes that a process can hold for a model."""

from collections.abc import Callable

from mien.gallery.pgvector_index import PgvectorIndex
from mien.gallery.template_loading import TemplateReader
from mien.matching.distance import Metric
from mien.matching.index import FlatIndex, Index
from mien.store.pgvector import MAX_DIMENSIONS

# Returns an index that awaits `load`, after building any part that lives elsewhere. Call it outside a transaction.
type IndexFactory = Callable[[TemplateReader], Index]


def create_flat_index(reader: TemplateReader) -> FlatIndex:
    return FlatIndex(reader.model.metric, reader.model.template_size)


def create_pgvector_index(reader: TemplateReader) -> Index:
    """A model that pgvector cannot serve is searched in memory."""
    is_supported = reader.model.metric in (Metric.L1, Metric.L2) and reader.model.template_size <= MAX_DIMENSIONS
    return PgvectorIndex(reader) if is_supported else create_flat_index(reader)
