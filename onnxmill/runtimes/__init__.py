"""Runs models and single nodes in a child process, with onnxruntime or another backend."""
