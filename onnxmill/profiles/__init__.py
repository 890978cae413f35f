"""Profiles: what a runtime or a device takes, as data."""
