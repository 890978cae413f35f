"""What the API returns: the service builds these, and the client reads them. Importing them loads no engine."""
