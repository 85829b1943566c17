"""Compiling the numba kernels, or loading them from the cache, so that no request waits for that."""

import io
import logging
import math
import time
from typing import Any

import numpy as np
from numba.core import event
from PIL import Image

from mien.engines.base import Engine
from mien.imaging.crop import SIZE, Crop
from mien.imaging.image import LazyImage
from mien.matching.parallel_scan import ParallelScan
from mien.matching.top_k import TemplateBatch
from mien.vision import FaceExtractor

log = logging.getLogger(__name__)

_PROGRESS_INTERVAL_SECONDS = 5


class _ProgressListener(event.Listener):
    """numba sends no event for a kernel that it loads from the cache."""

    def __init__(self) -> None:
        self._compiled_count, self._last_log_time = 0, -math.inf

    def on_start(self, _: event.Event) -> None:
        if time.monotonic() - self._last_log_time >= _PROGRESS_INTERVAL_SECONDS:
            self._last_log_time = time.monotonic()
            log.info("compiling kernels, which only the first start does", extra={"compiled": self._compiled_count})

    def on_end(self, _: event.Event) -> None:
        self._compiled_count += 1


def warm_up_kernels(extractor: FaceExtractor, engine: Engine[Any]) -> None:
    with event.install_listener("numba:compile", _ProgressListener()):
        Image.radial_gradient("L").save(jpeg := io.BytesIO(), "JPEG")
        for cropped in (False, True):
            extractor.extract_faces(LazyImage(jpeg.getvalue()), cropped=cropped)
        model = engine.load_starter_model()
        assert model is not None
        templates, ids = model.encode([Crop(np.zeros((SIZE, SIZE), np.uint8))]), np.zeros(1, np.int64)
        batch = TemplateBatch(ids, ids, templates)  # Each call below reaches other kernels, for every metric.
        result = ParallelScan(model.metric, [batch, batch]).search_batches(templates, 1)
        result.add_templates(batch)
        result.merge(result)
