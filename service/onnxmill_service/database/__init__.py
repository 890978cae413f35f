"""Connections, column types and the schema, for PostgreSQL and SQLite."""
