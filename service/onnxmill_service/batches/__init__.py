"""One request for many models: found in the background, run as jobs, and reported on together."""
