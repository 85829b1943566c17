"""Locating and running ONNX networks."""
