"""What a job is, and the API and pages around it. Not public Python."""
