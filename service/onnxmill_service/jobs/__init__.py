"""A job in SQL: how it is accepted, found, claimed and ended."""
