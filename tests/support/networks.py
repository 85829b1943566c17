"""A tiny ONNX network for tests of the neural engine."""

import hashlib
import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def write_test_network(directory, name="net", seed=0, weights=None, **fields):
    """Write a random projection of a 16 px face to 64 numbers, and return the path of its description."""
    if weights is None:
        weights = np.random.default_rng(seed).standard_normal((3 * 16 * 16, 64), np.float32)
    graph = helper.make_graph(
        [helper.make_node("Flatten", ["face"], ["flat"]), helper.make_node("MatMul", ["flat", "weights"], ["out"])],
        name,
        [helper.make_tensor_value_info("face", TensorProto.FLOAT, (1, 3, 16, 16))],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, (1, 64))],
        [numpy_helper.from_array(weights, "weights")],
    )
    content = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()
    (directory / f"{name}.onnx").write_bytes(content)
    description = {"file": f"{name}.onnx", "sha256": hashlib.sha256(content).hexdigest(), "size": 16, "mean": [128] * 3}
    path = directory / f"{name}.toml"
    path.write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in (description | fields).items()))
    return str(path)
