"""The symbolic shape engine."""

ENTRY_POINT_GROUP = "onnxmill.shape_rules"
"""Here, so that the service can name it without importing the engine."""
