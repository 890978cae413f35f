"""The record of where each result came from."""
