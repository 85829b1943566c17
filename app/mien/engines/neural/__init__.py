"""The `neural` engine: a face embedding network in an ONNX file."""
