"""Decoded arrays on disk, and facts about their files. Imports the rest of `data`."""
