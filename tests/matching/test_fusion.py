import numpy as np
import pytest

from mien.matching.distance import Metric, compute_distances
from mien.matching.fusion import TemplateFusion, compute_sequential_fpir
from mien.matching.quantization import quantize_unit_vectors, quantize_vectors


@pytest.mark.parametrize(("metric", "quantize"), [(Metric.L1, quantize_vectors), (Metric.L2, quantize_unit_vectors)])
def test_fusion_nears_the_mate_and_keeps_its_distance_from_others(metric, quantize):
    rng = np.random.default_rng(0)
    people = rng.standard_normal((50, 256), np.float32)
    frames, fusion = quantize(people[0] + rng.standard_normal((8, 256), np.float32)), TemplateFusion(metric)
    for frame in frames:
        fusion.add_template(frame[None], 0.5)
    [single], [fused] = (compute_distances(metric, probe, quantize(people)) for probe in (frames[:1], fusion.template))
    assert fused[0] < 0.6 * single[0]
    assert fused[1:].mean() == pytest.approx(single[1:].mean(), rel=0.02)


@pytest.mark.parametrize("metric", [Metric.HAMMING, Metric.INTERSECTION])
def test_fusion_selects_the_best_frame_if_templates_have_no_mean(metric):
    fusion = TemplateFusion(metric)
    for value, weight in [(1, 0.2), (2, 0.9), (3, 0.5)]:
        fusion.add_template(np.full((1, 8), value, np.uint8), weight)
    assert (fusion.template == 2).all()


def test_sequential_fpirs_of_all_doublings_sum_to_the_target():
    assert sum(compute_sequential_fpir(0.01, 2**stage) for stage in range(1000)) == pytest.approx(0.01, rel=0.002)
