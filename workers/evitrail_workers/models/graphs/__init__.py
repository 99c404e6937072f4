"""Builds int8 ONNX graphs from safetensors. Only the process that prepares a model imports this."""
