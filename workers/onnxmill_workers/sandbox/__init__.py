"""Models are parsed only here: in a child process with no credentials, a memory cap and a deadline."""
