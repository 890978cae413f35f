"""What every layer shares: errors, options, reports, claims and the API's schemas. Importing it loads no engine."""
