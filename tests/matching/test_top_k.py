import numpy as np
import pytest

from mien.matching.distance import Metric
from mien.matching.top_k import TemplateBatch, TopKResult


@pytest.mark.parametrize("face_count", [0, 4, 200])
def test_merging_buffers_of_partitions_equals_one_scan(face_count):
    rng = np.random.default_rng(0)
    probes, templates = np.split(rng.integers(0, 256, (3 + face_count, 64), np.uint8), [3])
    batch = TemplateBatch(np.arange(face_count), np.arange(face_count) // 2, templates)
    expected, merged, *partitions = (TopKResult(Metric.L1, probes, 5) for _ in range(5))
    expected.add_templates(batch)
    for index, partition in enumerate(partitions):
        partition.add_templates(batch.select_rows(batch.face_ids % len(partitions) == index))
        merged.merge_buffers(partition.to_buffers())
    for probe in range(len(probes)):
        assert merged.get_neighbors(probe) == expected.get_neighbors(probe)
        assert len(merged.get_neighbors(probe)) == min(face_count // 2, 5)
