"""The engine behind the `simplify` step."""
