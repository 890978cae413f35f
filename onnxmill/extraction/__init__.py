"""Cuts a sub-graph out of a model."""
