"""Makes inputs that a model accepts and that exercise it, from what its graph does with them."""
