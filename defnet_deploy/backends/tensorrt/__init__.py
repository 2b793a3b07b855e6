"""TensorRT and TensorRT-RTX, through the calls that they share."""
