"""The symbolic shape engine."""
