"""Reading the layers of an ONNX file whose architecture the caller knows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mien.arrays import FloatArray
from mien.inference.convolution import Convolution


class Normalization(NamedTuple):
    """Batch normalization, as `values * scales + offsets`."""

    scales: FloatArray
    offsets: FloatArray


def read_layers(path: Path) -> list[Convolution | Normalization]:
    """Return each Conv and Gemm, fused with the normalization and activation after it, and each other normalization.

    Other operators are skipped. The weights of a Gemm are (outputs, inputs).
    """
    import onnx  # Deferred: the Haar detector with an LBP engine does not need it.

    graph = onnx.load_model_from_string(path.read_bytes()).graph
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    layers: list[Convolution | Normalization] = []
    linear_layer = None  # The last layer, if it is a convolution that has no activation yet.
    for node in graph.node:
        parameters = [arrays[name] for name in node.input if name in arrays]
        attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        match node.op_type, linear_layer:
            case "Conv" | "Gemm", _:
                weights, *biases = parameters
                ones = np.ones(len(weights), np.float32)
                stride = attributes.get("strides", [1])[0]
                layers.append(linear_layer := Convolution(weights, biases[0] if biases else 0 * ones, ones, stride))
            case "BatchNormalization", _:
                gammas, betas, means, variances = parameters
                scales = gammas / np.sqrt(variances + np.float32(attributes["epsilon"]))
                normalization = Normalization(scales, betas - means * scales)
                if linear_layer:
                    layers[-1] = linear_layer = _fold_normalization(linear_layer, normalization)
                else:
                    layers.append(normalization)
            case "Constant", _:
                arrays[node.output[0]] = onnx.numpy_helper.to_array(attributes["value"])
            case "Add", Convolution() as layer:
                layers[-1], linear_layer = layer._replace(is_residual=True), None
            case "Clip", Convolution() as layer:  # From 0, as in ReLU6.
                layers[-1], linear_layer = layer._replace(slopes=0 * layer.slopes, ceiling=parameters[1].item()), None
            case "Relu" | "PRelu", Convolution() as layer:
                slopes = parameters[0].ravel() if parameters else 0 * layer.slopes
                layers[-1], linear_layer = layer._replace(slopes=slopes), None
    return layers


def _fold_normalization(layer: Convolution, normalization: Normalization) -> Convolution:
    scales, offsets = normalization
    return layer._replace(weights=(layer.weights.T * scales).T, biases=layer.biases * scales + offsets)
