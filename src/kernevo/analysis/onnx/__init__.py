"""A model as an ONNX graph. Only an export imports the onnx package."""
