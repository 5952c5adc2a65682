"""Finding the pairs of photo and mask, by names alone. Imports `photos` and `pairs`."""
