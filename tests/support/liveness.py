"""A generated liveness network, and camera frames that it tells apart."""

import hashlib

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from tests.support.images import encode_image

WALL_COLOR, SCREEN_COLOR = (150, 110, 70), (70, 110, 190)


def write_liveness_network(directory):
    """Write a network that calls a crop live if it is more red than blue, and return the path of its description."""
    weights = np.array([[0, -0.2, 0], [0, 0, 0], [0, 0.2, 0]], np.float32)  # From the BGR means to three logits.
    graph = helper.make_graph(
        [
            helper.make_node("GlobalAveragePool", ["crop"], ["means"]),
            helper.make_node("Flatten", ["means"], ["flat"]),
            helper.make_node("MatMul", ["flat", "weights"], ["logits"]),
        ],
        "liveness",
        [helper.make_tensor_value_info("crop", TensorProto.FLOAT, (1, 3, 80, 80))],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, (1, 3))],
        [numpy_helper.from_array(weights, "weights")],
    )
    content = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()
    (directory / "liveness.onnx").write_bytes(content)
    path = directory / "liveness.toml"
    digest = hashlib.sha256(content).hexdigest()
    path.write_text(f'[[networks]]\nfile = "liveness.onnx"\nsha256 = "{digest}"\ncrop_factor = 2.7\n')
    return str(path)


def tint_face(face):
    """Return a gray ORL photo in a skin color."""
    return Image.fromarray((np.asarray(face.convert("L"))[..., None] * [1, 0.9, 0.8]).astype(np.uint8))


def create_camera_frame(path, background=WALL_COLOR, scale=2, size=(640, 480)):
    """Return a JPEG of the ORL photo at `path`. With SCREEN_COLOR, the generated network calls it an attack."""
    face = tint_face(Image.open(path)).resize((round(92 * scale), round(112 * scale)))
    frame = Image.new("RGB", size, background)
    frame.paste(face, ((size[0] - face.width) // 2, (size[1] - face.height) // 2))
    return encode_image(frame)
