"""A classifier as it is shipped: with its temperature inside, and as an ONNX file."""
