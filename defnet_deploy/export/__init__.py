"""Turns a model's weights into checked ONNX graphs and TensorRT engines."""
