"""The shape rules, one module for each family of operators."""
