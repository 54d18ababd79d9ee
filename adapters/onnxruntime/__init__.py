"""The adapter for ONNX Runtime, which computes outputs only."""
