"""The Celery workers that run jobs. Not public Python."""
