"""Where models are read from and written to: one module for each URI scheme."""
