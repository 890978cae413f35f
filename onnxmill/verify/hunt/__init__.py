"""Hunts for the input that breaks a change, with sizes and values that are taken from the change itself."""
