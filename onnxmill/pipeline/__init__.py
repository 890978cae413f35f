"""The pipeline document. Importing it loads none of the engines."""
