"""Who may do what: keys, their roles, and the prefixes that they may read and write."""
