"""The opset converter."""
