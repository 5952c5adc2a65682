"""Augmented batches of crops or of whole photos. Imports `data` and `losses`."""
