"""Exported classifiers: temperature scaling built into the weights, and ONNX files."""
