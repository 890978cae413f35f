"""Puts a verified result at its destination, and harms nothing that is stored there."""
