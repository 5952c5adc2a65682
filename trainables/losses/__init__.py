"""The training losses. Imports `metrics`."""
