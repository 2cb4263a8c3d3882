"""A model as ONNX or C."""
