import numpy as np
import pytest

from mien.matching.distance import Metric, compute_distances

REFERENCES = {
    Metric.L1: lambda probe, template: np.abs(probe.astype(int) - template).sum(),
    Metric.L2: lambda probe, template: round(8 * np.linalg.norm(probe.astype(int) - template)),
    Metric.HAMMING: lambda probe, template: np.unpackbits(probe ^ template).sum(),
    Metric.INTERSECTION: lambda probe, template: (
        probe.view(np.uint16).sum() - np.minimum(probe.view(np.uint16), template.view(np.uint16)).sum()
    ),
}


@pytest.mark.parametrize("metric", Metric)
@pytest.mark.parametrize("template_size", [8, 64, 136, 256, 840, 32_768])
@pytest.mark.parametrize("probe_count", [1, 3])
def test_distance_kernels_match_their_references(metric, template_size, probe_count):
    templates = np.random.default_rng(template_size).integers(0, 256, (150, template_size), np.uint8)
    templates[0], templates[-1] = 255, 0
    expected = [[REFERENCES[metric](probe, template) for template in templates] for probe in templates[:probe_count]]
    assert compute_distances(metric, templates[:probe_count], templates).tolist() == expected


def test_l1_distance_does_not_wrap_around():
    assert compute_distances(Metric.L1, np.uint8([[0, 255, 7]]), np.uint8([[255, 0, 7], [1, 254, 9]])).tolist() == [
        [510, 4]
    ]
