"""Evaluates a rule's expressions at one match."""
