"""The HTTP interface. A route parses, calls the service and returns."""
