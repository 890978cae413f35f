"""Reads and writes model files, leaving their weights on disk."""
