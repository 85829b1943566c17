"""Any ONNX network with a fixed input shape, on OpenVINO."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mien.arrays import FloatArray
from mien.inference.concurrency import InferenceTracker

type NetworkFunction = Callable[[FloatArray], FloatArray]  # An input tensor to the first output. Thread-safe.

_MAX_THREAD_COUNT = 4  # For one inference.
_INITIALIZATION_LOCK = threading.Lock()


def compile_network(path: Path, input_shape: Sequence[int], *, uses_idle_cores: bool = False) -> NetworkFunction:
    """Raise RuntimeError if the ONNX file is invalid, and ValueError if it does not take `input_shape`.

    With `uses_idle_cores`, an inference that overlaps no other runs on several cores. The output is the same.
    """
    # OpenVINO's binding initializes C++ statics on its first inference, and releases the GIL meanwhile. A second
    # thread would wait for them while it holds the GIL, which deadlocks the process.
    with _INITIALIZATION_LOCK:
        run_network = _open_network(path, input_shape, uses_idle_cores)
        run_network(np.zeros(input_shape, np.float32))
    return run_network


def _open_network(path: Path, input_shape: Sequence[int], uses_idle_cores: bool) -> NetworkFunction:
    model = _create_core().read_model(path.read_bytes())
    declared_shape = model.input().partial_shape
    if not declared_shape.compatible(type(declared_shape)(list(input_shape))):
        raise ValueError(f"The network takes an input of shape {declared_shape}, got {list(input_shape)}.")
    model.reshape(list(input_shape))
    core_count = os.process_cpu_count() or 1
    run_concurrently = _compile_model(model, stream_count=core_count, thread_count=core_count)
    if core_count == 1:
        return run_concurrently
    # A single stream runs on the calling thread, which saves two thread switches.
    thread_count = min(core_count, _MAX_THREAD_COUNT) if uses_idle_cores else 1
    run_alone = _compile_model(model, stream_count=1, thread_count=thread_count)
    tracker = InferenceTracker()

    def run_network(tensor: FloatArray) -> FloatArray:
        with tracker.track_inference():
            return run_alone(tensor) if tracker.is_alone else run_concurrently(tensor)

    return run_network


def _compile_model(model: Any, stream_count: int, thread_count: int) -> NetworkFunction:
    """Each stream runs one inference at a time, on its share of the threads."""
    options = {
        "NUM_STREAMS": stream_count,
        "INFERENCE_NUM_THREADS": thread_count,
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,
        "INFERENCE_PRECISION_HINT": "f32",  # The default is 16 bits on some processors, which would change templates.
    }
    compiled_model, thread_state = _create_core().compile_model(model, "CPU", options), threading.local()

    def run_inference(tensor: FloatArray) -> FloatArray:
        if not hasattr(thread_state, "request"):
            thread_state.request = compiled_model.create_infer_request()
        return thread_state.request.infer([np.ascontiguousarray(tensor)], share_inputs=True)[0]

    return run_inference


@cache
def _create_core() -> Any:
    # Importing the model converter, which `openvino` does if it can, reports the import to Google Analytics.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino  # Deferred: the LBP engines do not need it.

    return openvino.Core()
