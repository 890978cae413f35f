"""What a job is, and the API, pages and commands around it. Not public Python."""
