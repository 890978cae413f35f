"""The `onnxmill` command: one module for each group of commands."""
