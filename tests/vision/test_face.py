import pytest

from mien.vision import BoundingBox


def test_compute_iou_returns_intersection_over_union():
    assert BoundingBox(0, 0, 4, 4).compute_iou(BoundingBox(2, 0, 4, 4)) == pytest.approx(1 / 3)


def test_compute_iou_returns_zero_for_disjoint_or_empty_boxes():
    assert BoundingBox(0, 0, 4, 4).compute_iou(BoundingBox(9, 9, 4, 4)) == 0
    assert BoundingBox(0, 0, 0, 0).compute_iou(BoundingBox(0, 0, 0, 0)) == 0
