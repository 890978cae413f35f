"""Matches a pattern at one node."""
