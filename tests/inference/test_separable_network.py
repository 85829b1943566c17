from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from mien.inference.openvino_runtime import compile_network
from mien.inference.separable_network import SeparableNetwork

INPUT_SHAPE, EMBEDDING_SIZE = (1, 3, 28, 28), 32


class GraphBuilder:
    """A chain of ONNX nodes with random weights."""

    def __init__(self):
        self.rng, self.nodes, self.initializers, self.output = np.random.default_rng(0), [], [], "input"

    def add_node(self, operator, *arrays, inputs=(), **attributes):
        names = [f"array{len(self.initializers) + index}" for index in range(len(arrays))]
        self.initializers.extend(map(numpy_helper.from_array, map(np.float32, arrays), names, strict=True))
        inputs, self.output = [self.output, *inputs, *names], f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [self.output], **attributes))

    def add_normalization(self, size):
        arrays = *self.rng.normal(0, 0.5, (3, size)), self.rng.uniform(0.01, 1, size)
        self.add_node("BatchNormalization", *arrays, epsilon=0.01)

    def add_convolution(self, output_count, input_count, size, stride=1, padding=None):
        shape = output_count, input_count, size, size
        weights = self.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        attributes = {"pads": [size // 2 if padding is None else padding] * 4, "strides": [stride] * 2}
        group_count = output_count if input_count == 1 else 1
        self.add_node("Conv", weights, self.rng.normal(size=output_count), group=group_count, **attributes)

    def add_relu6(self):
        names = [f"constant{len(self.nodes)}-{bound}" for bound in (0, 6)]
        for name, bound in zip(names, (0, 6), strict=True):
            self.nodes.append(
                helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.float32(bound)))
            )
        self.add_node("Clip", inputs=names)

    def write_model(self, path):
        inputs = [helper.make_tensor_value_info("input", TensorProto.FLOAT, INPUT_SHAPE)]
        outputs = [helper.make_tensor_value_info(self.output, TensorProto.FLOAT, (1, EMBEDDING_SIZE))]
        graph = helper.make_graph(self.nodes, "network", inputs, outputs, self.initializers)
        path.write_bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString())


def build_small_sface(graph):
    def add_layer(output_count, input_count, size, stride=1):
        weights = graph.rng.normal(size=(output_count, input_count, size, size))
        group_count = output_count if input_count == 1 else 1
        graph.add_node("Conv", weights, pads=[size // 2] * 4, strides=[stride] * 2, group=group_count)
        graph.add_normalization(output_count)
        graph.add_node("PRelu", graph.rng.normal(0, 0.3, (output_count, 1, 1)))

    add_layer(32, 3, 3)
    for input_count, output_count, stride in (32, 64, 1), (64, 128, 2), (128, 64, 2):
        add_layer(input_count, 1, 3, stride)
        add_layer(output_count, input_count, 1)
    graph.add_normalization(64)
    graph.add_node("Flatten")
    weights, biases = graph.rng.normal(size=(EMBEDDING_SIZE, 64 * 7 * 7)), graph.rng.normal(size=EMBEDDING_SIZE)
    graph.add_node("Gemm", weights, biases, transB=1)
    graph.add_normalization(EMBEDDING_SIZE)


def build_small_mobilefacenet(graph):
    graph.add_convolution(64, 3, 3, 2)
    graph.add_relu6()
    for stride in 2, 1, 1:
        block_input = graph.output
        for arguments in (128, 64, 1), (128, 1, 3, stride):
            graph.add_convolution(*arguments)
            graph.add_relu6()
        graph.add_convolution(64, 128, 1)
        if stride == 1:
            graph.add_node("Add", inputs=[block_input])
    graph.add_convolution(64, 1, 7, padding=0)
    graph.add_convolution(EMBEDDING_SIZE, 64, 1)
    graph.add_node("Flatten")


@pytest.mark.parametrize(("build_layers", "deviation"), [(build_small_sface, 128), (build_small_mobilefacenet, 16)])
def test_compute_embedding_agrees_with_openvino_and_is_independent_of_concurrency(tmp_path, build_layers, deviation):
    graph = GraphBuilder()
    graph.add_node("Sub", [127.5])
    graph.add_node("Mul", [1 / deviation])
    build_layers(graph)
    graph.write_model(path := tmp_path / "network.onnx")
    tensors = np.random.default_rng(0).uniform(0, 255, (40, *INPUT_SHAPE)).astype(np.float32)
    expected = np.concatenate(list(map(compile_network(path, INPUT_SHAPE), tensors)))
    network = SeparableNetwork(path, INPUT_SHAPE[-1], 127.5, deviation)
    embeddings = np.array([network.compute_embedding(tensor) for tensor in tensors])
    assert np.linalg.norm(embeddings - expected) < 1e-3 * np.linalg.norm(expected)
    with ThreadPoolExecutor(3) as executor:
        np.testing.assert_array_equal(list(executor.map(network.compute_embedding, tensors)), embeddings)
