"""Reads and checks the text of a rule. It needs no model."""
