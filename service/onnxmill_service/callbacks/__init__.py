"""Tells a caller that a job or a batch has ended, as Standard Webhooks lays down."""
