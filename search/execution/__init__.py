"""Ray Tune, resources, workers and the launcher. Imports `scheduling` and `trainables`."""
