"""Finds earlier results of the same work, in the provenance."""
