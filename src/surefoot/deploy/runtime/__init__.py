"""Drives a robot with an exported policy. It needs only NumPy and ONNX Runtime."""
