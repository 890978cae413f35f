"""Reports in words, for the command line and the pages alike."""
