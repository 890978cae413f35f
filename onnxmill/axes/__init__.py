"""Renames, fixes and frees the axes of a model."""
