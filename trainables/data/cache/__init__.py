"""Decoded photos and masks on disk, and what is known about the files they came from."""
