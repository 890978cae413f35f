"""Builds a rule's replacement."""
