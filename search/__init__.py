"""Which candidates get the compute, and what came of it."""
