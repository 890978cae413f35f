"""Turns webhooks from storage and ML platforms into jobs."""
