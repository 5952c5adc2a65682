"""The table for a paper: its numbers, and their layout."""
