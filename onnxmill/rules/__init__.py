"""The rule language: rewrite rules as data."""
