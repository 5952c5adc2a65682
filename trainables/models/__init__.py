"""The networks that are searched, and what they cost."""
