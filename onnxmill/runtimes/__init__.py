"""Runs models and single nodes in onnxruntime."""
