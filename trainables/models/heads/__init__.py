"""Networks that need no backbone."""
