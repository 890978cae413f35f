"""Checks the steps that change a model's interface or wiring, against numpy and against the models run in a chain."""
