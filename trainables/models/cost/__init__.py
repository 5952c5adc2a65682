"""FLOPs, parameters and activation memory. Imports the rest of `models`."""
