"""The adapters, one module for each family of operators. Each stands beside its inverse."""
