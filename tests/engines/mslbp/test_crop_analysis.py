import weakref

import numpy as np
import pytest

from mien.engines.mslbp.engine import Mslbp
from mien.imaging.crop import Crop
from tests.support.servers import wait_until

MODEL = Mslbp().load_starter_model()


@pytest.mark.parametrize("prefetched_count", [0, 1, 30])
def test_shared_tasks_equal_the_sequential_stages(portrait_crops, prefetched_count):
    crops = [Crop(np.roll(portrait_crops[0].pixels, shift, axis=1)) for shift in range(30)]
    for crop in crops[:prefetched_count]:
        MODEL.prefetch_encoding(crop)
    for crop, analysis in zip(crops, list(map(MODEL.analyze_crop, crops)), strict=True):
        descriptor = MODEL.describe_crop(crop)
        assert np.array_equal(analysis.coordinates, MODEL.block_projection.project_descriptor(descriptor))
        assert analysis.mean_histogram == pytest.approx(descriptor.mean(axis=(0, 1)))


def test_prefetched_crop_that_is_never_encoded_is_freed(portrait_crops):
    crop = Crop(portrait_crops[0].pixels)
    MODEL.prefetch_encoding(crop)
    analysis = weakref.ref(MODEL._analyses[crop]._descriptor)
    del crop
    wait_until(lambda: analysis() is None, 10)
