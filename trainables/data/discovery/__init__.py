"""Pairing photos with masks. Imports `annotations`, `photos`, `pairs` and `text_files`."""
