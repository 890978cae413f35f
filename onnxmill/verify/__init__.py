"""Checks a saved result against its source."""
