"""Measures the profile of an installed runtime, on tiny models."""
