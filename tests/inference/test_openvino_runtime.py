import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mien.inference.openvino_runtime import compile_network
from mien.inference.yunet_network import CLASS_CHANNEL, OUTPUT_SCALES, YuNetNetwork
from mien.vision.detectors.yunet import SOURCE

INPUT_SHAPE = (1, 3, 640, 640)


def test_compile_network_agrees_with_yunet_network_in_concurrent_threads(yunet_directory):
    path = yunet_directory / SOURCE.file
    images = np.random.default_rng(0).integers(0, 256, (6, 640, 640, 3), np.uint8)
    tensors = images.transpose(0, 3, 1, 2)[:, None, ::-1].astype(np.float32, order="C")  # BGR.
    logits = np.array([outputs[0][:, :, CLASS_CHANNEL] for outputs in map(YuNetNetwork(path).compute_outputs, images)])
    expected = 1 / (1 + np.exp(-OUTPUT_SCALES[CLASS_CHANNEL] * logits.reshape(len(images), 1, -1, 1)))
    run_network = compile_network(path, INPUT_SHAPE, uses_idle_cores=True)
    with ThreadPoolExecutor(3) as executor:
        outputs = list(executor.map(run_network, tensors))
    np.testing.assert_allclose(outputs, expected, atol=0.02)
    np.testing.assert_allclose(outputs, list(map(run_network, tensors)), atol=1e-4)


def test_compile_network_rejects_shape_that_file_does_not_declare(yunet_directory):
    with pytest.raises(ValueError, match=r"\[1,3,640,640\], got \[1, 3, 64, 64\]"):
        compile_network(yunet_directory / SOURCE.file, (1, 3, 64, 64))


def test_compile_network_loads_no_telemetry(yunet_directory, tmp_path):
    code = (
        "import sys, pathlib, mien.inference.openvino_runtime as runtime;"
        f"runtime.compile_network(pathlib.Path(sys.argv[1]), {INPUT_SHAPE});"
        "assert 'openvino_telemetry' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, yunet_directory / SOURCE.file], env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []


def test_first_inferences_of_a_process_can_be_concurrent(yunet_directory):
    code = f"""
import builtins, concurrent.futures, pathlib, sys, threading, time, numpy
from mien.inference.openvino_runtime import compile_network
barrier, import_module = threading.Barrier(4), builtins.__import__
def import_slowly(name, *arguments, **options):  # The binding imports this module while it initializes.
    time.sleep(0.2 * (name == "numpy._core.multiarray"))
    return import_module(name, *arguments, **options)
builtins.__import__ = import_slowly
def run_network(_):
    network = compile_network(pathlib.Path(sys.argv[1]), {INPUT_SHAPE})
    barrier.wait()
    return network(numpy.zeros({INPUT_SHAPE}, numpy.float32))
assert len(list(concurrent.futures.ThreadPoolExecutor(4).map(run_network, range(4)))) == 4
"""
    subprocess.run([sys.executable, "-c", code, yunet_directory / SOURCE.file], check=True, timeout=120)
