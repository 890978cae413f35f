"""Pipelines saved under a name, in versions that never change."""
