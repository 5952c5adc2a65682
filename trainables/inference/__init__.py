"""Using a trained network on photos. Imports `data`, `metrics` and `models`."""
