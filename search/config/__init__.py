"""From the options to a checked `RunConfig`. Imports `execution` and `trainables`."""
