"""The HTTP client. Importing it loads no engine."""
