"""Tools for reading and editing graphs, shared by every engine."""
